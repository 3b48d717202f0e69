"""`accelres audit`: the known vulnerabilities of a lock or an environment, and what can be done about each."""
