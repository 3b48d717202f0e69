"""Parsers for what hardware tools print. Each fills in only what its text states."""
