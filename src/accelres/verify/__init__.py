"""Judge from their files whether a set of packages will import together, without running them."""
