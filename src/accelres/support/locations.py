"""Where accelres keeps and finds its own files."""

from __future__ import annotations

import os
import sys
from pathlib import Path


def data_dir() -> Path:
    """`index_data`: inside the package in a wheel, beside `src` in a checkout."""
    package = Path(__file__).parent.parent
    checkout = package.parent.parent / "index_data"
    return checkout if package.parent.name == "src" and checkout.is_dir() else package / "index_data"


def default_cache_dir() -> Path:
    if sys.platform == "win32":
        return Path(os.environ.get("LOCALAPPDATA") or Path.home() / "AppData" / "Local") / "accelres" / "cache"
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "accelres"
