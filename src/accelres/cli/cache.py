"""`accelres cache`: find, measure and empty the cache."""

import argparse

from rich.filesize import decimal

from accelres.cli import output
from accelres.cli.loading import load_project
from accelres.cli.options import add_format, flags
from accelres.index.housekeeping import UNUSED_DAYS, clean, measure, prune
from accelres.inputs.settings import cache_dir


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "action",
        choices=["dir", "size", "prune", "clean"],
        help="print its folder; print its size in bytes; remove interrupted downloads and tests, other releases' "
        f"entries and those unused for {UNUSED_DAYS} days; or remove everything",
    )
    parser.add_argument("-H", "--human", action="store_true", help="print the size with a unit")
    add_format(parser)


def run(arguments: argparse.Namespace) -> int:
    directory = cache_dir(load_project(flags(arguments)).settings).absolute()
    document: dict[str, object] = {"directory": str(directory)}
    text = str(directory)
    if arguments.action == "size":
        amount = measure(directory)
        document |= {"files": amount.files, "bytes": amount.size}
        text = decimal(amount.size) if arguments.human else str(amount.size)
    elif arguments.action != "dir":
        amount = prune(directory) if arguments.action == "prune" else clean(directory)
        document |= {"removed_files": amount.files, "removed_bytes": amount.size}
        removed = f"{output.counted(amount.files, 'file')} ({decimal(amount.size)})"
        text = f"Removed {removed} from {directory}" if amount.files else f"Nothing to remove from {directory}"
    if arguments.format == "json":
        output.result_json(document)
    elif arguments.action in ("dir", "size") or not output.is_quiet():
        output.result(text)
    return 0
