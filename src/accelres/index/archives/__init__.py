"""Wheels and sdists: downloaded whole, or read in part."""
