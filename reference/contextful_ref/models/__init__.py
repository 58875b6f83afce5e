"""Models: tables built from a statement over other tables."""
