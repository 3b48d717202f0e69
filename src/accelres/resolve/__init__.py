"""Choosing versions and the torch build. No I/O of its own."""
