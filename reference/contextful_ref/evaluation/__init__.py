"""The native evaluation: a judged collection, asked through the real retrieval path."""
