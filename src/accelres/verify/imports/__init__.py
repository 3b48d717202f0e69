"""What importing a package would do, worked out from its source without running it."""
