"""The steps of `export uv`: say a lock's decision in uv's terms, then edit pyproject.toml."""
