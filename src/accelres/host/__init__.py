"""Reading this machine: its accelerators and Python environments."""
