"""What published metadata omits, loaded from index_data."""
