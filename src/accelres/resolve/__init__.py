"""Choosing versions, and the builds of frameworks. No I/O of its own."""
