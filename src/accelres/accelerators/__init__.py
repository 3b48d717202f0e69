"""What is special about the packages that are built for a GPU."""
