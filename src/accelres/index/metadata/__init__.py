"""What a release requires."""
