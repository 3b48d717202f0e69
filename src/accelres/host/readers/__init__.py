"""Parse what hardware tools print. Each reader fills in only what its text states."""
