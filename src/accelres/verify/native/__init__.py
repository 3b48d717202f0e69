"""Whether compiled extensions will load beside the locked torch."""
