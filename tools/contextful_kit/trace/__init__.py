"""The links from each requirement to the tests that check it and the source that meets it."""
