"""The two lock formats."""
