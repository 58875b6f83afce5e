"""The spec, its links and the verdicts of any number of runs, for a person to read."""
