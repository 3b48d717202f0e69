"""The one reader of the settings of uv and pip."""
