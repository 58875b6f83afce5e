"""What every layer needs, and what knows nothing of any of them."""
