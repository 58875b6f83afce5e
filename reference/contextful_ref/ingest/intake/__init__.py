"""Reads a producer's file into a typed batch. Rows stay inside the engine throughout."""
