"""The project, read once: its root, settings, knowledge, requirements, code and locks."""
