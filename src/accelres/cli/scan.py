"""`accelres scan`: show the torch range that code needs."""

import argparse

from accelres.cli import output
from accelres.cli.options import add_format
from accelres.knowledge.database import Knowledge
from accelres.scan.command import scan
from accelres.scan.ranges import combine


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("paths", nargs="*", default=["."], metavar="PATH", help="files or folders (default: .)")
    add_format(parser)


def run(arguments: argparse.Namespace) -> int:
    knowledge = Knowledge.load()
    with output.progress() as progress:
        result = scan(arguments.paths, knowledge, progress)
    ranges, conflicts = combine(result.bounds, knowledge)
    if arguments.format == "json":
        output.result_json(
            {
                "files": result.files,
                "requires": ranges,
                "bounds": [
                    {"package": each.package, "specifier": each.specifier, "name": each.what, **each.place._asdict()}
                    for each in result.bounds
                ],
                "features": [{"feature": name, **place._asdict()} for name, place in result.features.items()],
                "findings": [finding.to_json() for finding in (*result.findings, *conflicts)],
            }
        )
        return int(bool(conflicts))
    for bound in result.bounds:
        output.result(f"{bound.place}: {bound.what} needs {bound.package}{bound.specifier}")
    for name, place in result.features.items():
        output.result(f"{place}: uses the feature {name}")
    output.findings([*result.findings, *conflicts])
    if conflicts:
        return 1
    needs = " and ".join(package + specifier for package, specifier in ranges.items())
    scanned = output.counted(result.files, "file")
    output.result(f"The code needs {needs} ({scanned})." if needs else f"The code sets no bound on torch ({scanned}).")
    return 0
