"""Reading and writing files, and handling untrusted text."""
