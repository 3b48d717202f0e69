"""Reading what the user asked for."""
