"""`accelres lock` and `accelres why`."""
