"""Work out from its source what importing a package would do, without running it."""
