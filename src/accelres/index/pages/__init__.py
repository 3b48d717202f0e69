"""The pages of an index, and the releases that they list."""
