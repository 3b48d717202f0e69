"""Edit the files that a user wrote, keeping their layout, comments and encoding."""
