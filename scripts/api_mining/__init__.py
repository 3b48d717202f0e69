"""The steps of `mine_api.py`: summarise each file, link one release, merge all into a table."""
