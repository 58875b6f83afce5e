"""Each module has `run(settings, folder)`: it works in that empty folder and returns Markdown."""
