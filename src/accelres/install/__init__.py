"""Changing environments, and guarding them afterwards."""
