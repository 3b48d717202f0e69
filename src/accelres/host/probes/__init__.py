"""Ask this machine for its GPUs, one vendor to a module."""
