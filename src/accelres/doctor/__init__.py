"""Find out why an environment, or a report pasted from one, is broken."""
