"""Package indexes. A warm lock loads only modules of this folder; the subfolders fetch and parse."""
