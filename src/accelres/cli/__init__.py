"""Parse each command's arguments, and print its result."""
