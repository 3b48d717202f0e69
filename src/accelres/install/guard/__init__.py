"""Settings that make plain pip and uv refuse to replace torch."""
