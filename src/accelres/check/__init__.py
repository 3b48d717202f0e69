"""`accelres check`: what the knowledge says about ranges of versions, without an index."""
