"""The declaration set: `contextful.toml` and the files in `pipelines/`."""
