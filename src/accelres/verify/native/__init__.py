"""Judge whether compiled extensions will load beside the locked torch."""
