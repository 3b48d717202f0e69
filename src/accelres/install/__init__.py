"""Change environments, and guard them afterwards."""
