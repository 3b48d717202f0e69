"""What the scripts that refresh index_data/builds share."""
