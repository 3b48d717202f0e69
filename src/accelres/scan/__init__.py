"""Find the user's code, read it, and collect its unguarded uses of torch."""
