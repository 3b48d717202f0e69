"""The steps of `scan`: find the files, read them, and collect the unguarded uses of torch."""
