"""The daily commands of a project, built on `lock` and `install`: add, remove, sync and run."""
