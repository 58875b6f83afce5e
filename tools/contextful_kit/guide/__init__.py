"""One profile as one document, put together from the spec and the driver's manual."""
