"""The tools that the face offers, each a function from a session to a result."""
