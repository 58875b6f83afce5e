"""Programs that import nothing of ours, so that another virtualenv can run them."""
