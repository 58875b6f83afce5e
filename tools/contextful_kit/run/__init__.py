"""`contextful-kit run`: from checks to verdicts to reports."""
