"""Find out which accelerators a machine has."""
