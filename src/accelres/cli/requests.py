"""What `run` shares with `sync` on its fast path, which loads little else."""

import argparse
import json
import os
import zlib
from collections.abc import Mapping
from typing import Any

from accelres import __version__
from accelres.model.options import Trait
from accelres.model.settings import OPTIONS, options_with
from accelres.model.uv_options import UV_VARIABLES
from accelres.project.root import find_project


def add_dev_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--dev", action="append_const", dest="group", const="dev", help="short for --group dev")
    add("--only-dev", action="append_const", dest="only_group", const="dev", help="short for --only-group dev")


def checksum_of(flags: Mapping[str, Any]) -> str:
    """Sum up the options that decide what is installed, and where. A URL may hold a login, so no word is kept."""
    prefixes = ("ACCELRES_", *UV_VARIABLES, *(("VIRTUAL_ENV", "CONDA_PREFIX") if "active" in flags else ()))
    variables = {name: value for name, value in os.environ.items() if name.startswith(prefixes)}
    ignored = (*options_with(Trait.FETCH | Trait.REINSTALLS), "inexact")
    deciding = {name: value for name, value in flags.items() if name not in ignored}
    # The same relative path means another file in another folder.
    has_paths = any(OPTIONS[name].traits & (Trait.PATH | Trait.NAME_OR_PATH | Trait.PROGRAM) for name in deciding)
    # In a workspace, the member that holds the working directory is the one to install.
    described = [__version__, deciding, variables, os.path.realpath(os.curdir if has_paths else find_project())]
    return f"{zlib.crc32(json.dumps(described, sort_keys=True).encode()):08x}"
