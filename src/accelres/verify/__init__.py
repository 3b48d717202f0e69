"""Whether a set of packages will import together, judged from their files without running them."""
