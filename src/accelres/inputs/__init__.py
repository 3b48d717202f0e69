"""Read what the user asks for, in any kind of file that lists requirements."""
