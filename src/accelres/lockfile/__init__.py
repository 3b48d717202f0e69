"""The two lock formats: finding, reading and writing lock files."""
