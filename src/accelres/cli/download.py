"""`accelres download`: fetch a lock's files into a folder."""

import argparse
import shlex
from pathlib import Path

from accelres.cli import output
from accelres.cli.loading import load_project
from accelres.cli.options import add_format, flags
from accelres.install.download import Downloaded, Saved, download
from accelres.support.names import size_in_words


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("locks", nargs="*", metavar="LOCK", help="default: all of the project's")
    parser.add_argument("-d", "--dest", required=True, type=Path, metavar="DIR", help="the folder to fill")
    add_format(parser)


def run(arguments: argparse.Namespace) -> int:
    with output.progress() as progress:
        result = download(load_project(flags(arguments)), arguments.locks, arguments.dest, progress)
    if arguments.format == "json":
        output.result_json(
            {
                "folder": str(arguments.dest),
                "locks": list(map(str, result.locks)),
                "files": list(map(_to_json, result.files)),
                "findings": [finding.to_json() for finding in result.findings],
            }
        )
    else:
        output.findings(result.findings)
        if not output.is_quiet():
            _show(result, arguments.dest)
    return 0


def _show(result: Downloaded, folder: Path) -> None:
    count, kept = len(result.files), sum(not saved.is_new for saved in result.files)
    size = size_in_words(sum(saved.size for saved in result.files))
    there = f"; {kept} {'was' if kept == 1 else 'were'} there already" if kept else ""
    output.result(f"Saved {output.counted(count, 'file')} ({size}) in {folder}{there}")
    rows = [("For", ", ".join(map(str, result.locks)))]
    if tools := [f"{saved.package.name} {saved.package.version}" for saved in result.files if saved.builds]:
        rows.append(("Build tools", ", ".join(tools)))
    output.result_rows([*rows, ("Install", f"accelres install --no-index --find-links {shlex.quote(str(folder))}")])


def _to_json(saved: Saved) -> dict[str, object]:
    return {
        "name": saved.package.name,
        "version": saved.package.version,
        "path": saved.place,
        "sha256": saved.sha256,
        "size": saved.size,
        "new": saved.is_new,
        "builds": saved.builds,
    }
