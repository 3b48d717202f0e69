"""Reading code without running it: scan and verify."""
