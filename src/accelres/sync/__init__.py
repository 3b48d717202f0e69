"""The daily work on a project: `add`, `remove`, `sync` and `run`."""
