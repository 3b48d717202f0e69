"""`accelres lock`, and what it says about a lock as text and as JSON."""

from __future__ import annotations

import argparse
from collections.abc import Iterator, Sequence, Sized
from functools import partial
from typing import TYPE_CHECKING

from accelres.cli import output
from accelres.cli.options import add_format, add_options, flags
from accelres.inputs.settings import load_settings
from accelres.knowledge.database import Knowledge
from accelres.knowledge.drivers import minimum_driver
from accelres.knowledge.vocabulary import TORCH
from accelres.knowledge.wording import period_line
from accelres.lock.command import Locked, lock
from accelres.model.errors import InputError
from accelres.model.finding import Finding
from accelres.model.lock import Lock
from accelres.model.progress import Progress
from accelres.model.target import ASSUMED_VERSION

if TYPE_CHECKING:
    from accelres.lock.pipeline import Tester


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "sources", nargs="*", metavar="SOURCE", help="requirements files, pyproject.toml, or - for stdin"
    )
    parser.add_argument("--check", action="store_true", help="write nothing; exit 1 if the lock would change")
    parser.add_argument(
        "--forget", action="append", default=[], metavar="OPTION", help="drop an option that the lock recorded"
    )
    parser.add_argument(
        "--test",
        nargs="?",
        const="",
        metavar="COMMAND",
        help="run this, or `test` of [tool.accelres], in a scratch environment, and move versions until it passes",
    )
    parser.add_argument(
        "--test-imports", action="store_true", help="as --test, importing the listed packages and what the code imports"
    )
    add_format(parser)
    add_options(parser, "target", "torch", "knowledge", "index", "lock", "test")


def run(arguments: argparse.Namespace) -> int:
    with output.progress() as progress:
        results = lock(
            flags(arguments),
            check=arguments.check,
            forget=arguments.forget,
            progress=progress,
            tester=_tester(arguments, progress),
        )
    findings = findings_of(results)
    failed = any(finding.severity == "error" for finding in findings)
    written = not (arguments.check or failed)
    if arguments.format == "json":
        output.result_json({"locks": [describe(result, written) for result in results]})
    else:
        print_locks(results, written)
    output.findings(findings)
    return int(failed or (arguments.check and any(result.changed for result in results)))


def _tester(arguments: argparse.Namespace, progress: Progress) -> Tester | None:
    """Only a flag asks for a test, because a test runs downloaded code."""
    if arguments.test is None and not arguments.test_imports:
        return None
    from accelres.trial.bench import Trial
    from accelres.trial.command import run_trial

    settings = load_settings(flags(arguments))
    if arguments.test is not None and not (settings.test or "").strip():
        raise InputError("--test has no command", 'write --test "pytest -x", or set `test` in [tool.accelres]')
    command = None if arguments.test is None else settings.test
    trial = Trial(command, arguments.test_imports, int(settings.test_timeout), int(settings.test_runs))
    return partial(run_trial, trial, progress)


_MOST_CHANGES = 12
_LONGEST_LABEL = 8
"""A longer name would push every row to the right. The reason names the package anyway."""


def findings_of(results: Sequence[Locked]) -> list[Finding]:
    findings = list(dict.fromkeys(finding for result in results for finding in result.findings))
    if len(results) > 1:
        from accelres.cli.profiles import torch_differences

        findings += torch_differences(results)
    return findings


def print_locks(results: Sequence[Locked], written: bool) -> None:
    if len(results) == 1:
        print_summary(results[0], written)
        return
    from accelres.cli.profiles import print_profiles

    print_profiles(results, written, _rows)


def print_summary(result: Locked, written: bool) -> None:
    lock = result.lock
    count = _count(lock.packages)
    if not result.changed:
        output.result(f"{result.path} is up to date ({count}{f', torch {lock.build}' if lock.build else ''})")
        if not (result.holds or lock.tested):
            return
    else:
        output.result(f"Locked {count} in {result.path}" if written else f"{result.path} would change ({count})")
    output.result_rows(_rows(result))


def describe(result: Locked, written: bool) -> dict[str, object]:
    lock, build = result.lock, result.lock.build
    return {
        "path": result.path.as_posix(),
        "profile": result.profile,
        "changed": result.changed,
        "written": written and result.changed,
        "target": lock.target.to_dict(),
        "torch": build and build.to_json(),
        "torch_source": result.source,
        "held_by": dict(result.holds),
        "periods": [period._asdict() for period in lock.periods],
        "rules": list(lock.rules),
        **({"tested": lock.tested._asdict()} if lock.tested else {}),
        **(_prebuilt(result) if any(package.prebuilt for package in lock.packages) else {}),
        **({"built": built} if (built := [each.name for each in lock.packages if each.is_source]) else {}),
        "hashed": lock.hashed,
        "needs_no_deps": lock.no_deps,
        "download_size": result.download_size,
        "packages": lock.pins,
        "changes": [{"name": name, "from": old, "to": new} for name, old, new in _changes(result)],
        "findings": [finding.to_json() for finding in result.findings],
    }


def _prebuilt(result: Locked) -> dict[str, object]:
    sources = {package.name: package.prebuilt for package in result.lock.packages if package.prebuilt}
    return {"prebuilt": sources, "prebuilt_costs": list(result.wheel_costs)}


def _rows(result: Locked) -> Iterator[tuple[str, str]]:
    lock, target = result.lock, result.lock.target
    yield "Target", f"{target.hardware}; Python {target.python}; {target.platform}"
    if assumed := list(_assumptions(lock)):
        yield "Assumed", "\n".join(assumed)
    if lock.build:
        yield "Torch", f"{lock.build}, {f'from {result.source}' if result.source else 'provided by the environment'}"
    holds: dict[str, list[str]] = {}
    for name, reasons in result.holds.items():
        holds.setdefault(f"Held: {name}" if len(name) <= _LONGEST_LABEL else "Held", []).extend(reasons)
    yield from ((label, "\n".join(reasons)) for label, reasons in holds.items())
    if lock.periods:
        yield "Period", period_line(lock.periods)
    if lock.rules:
        yield "Rules", ", ".join(lock.rules)
    if prebuilt := [f"{each.name} {each.version}, from {each.prebuilt}" for each in lock.packages if each.prebuilt]:
        costs = [f"the cost: {', '.join(result.wheel_costs)}"] if result.wheel_costs else []
        yield "Prebuilt", "\n".join(prebuilt + costs)
    if compiled := [package.name for package in lock.packages if package.compiled]:
        yield (
            "Compiled",
            f"{', '.join(compiled)}: built against torch, so install torch first, as `accelres install` does",
        )
    if built := [package.name for package in lock.packages if package.is_source and not package.compiled]:
        yield "Built", f"{', '.join(built)}: no wheel, so built from source at install"
    if lock.tested:
        yield "Tested", f"{lock.tested.what} passed on {lock.tested.where}"
    if lock.no_deps:
        yield "Install", "this lock departs from published metadata, so plain pip and uv need --no-deps"
    if result.download_size:
        unknown = any(p.files and not p.files[0].size for p in lock.packages) or lock.from_catalogue
        yield (
            "Download",
            output.size_in_words(result.download_size) + (", plus files of unpublished size" if unknown else ""),
        )
    if result.previous and (changes := _changes(result)):
        lines = [
            f"{name} {old} -> {new}" if old and new else f"{'+' if new else '-'} {name} {old or new}"
            for name, old, new in changes
        ]
        more = [f"and {len(lines) - _MOST_CHANGES} more"] if len(lines) > _MOST_CHANGES else []
        yield "Changes", "\n".join(lines[:_MOST_CHANGES] + more)


def _count(packages: Sized) -> str:
    return f"{len(packages)} package{'s' * (len(packages) != 1)}"


def _assumptions(lock: Lock) -> Iterator[str]:
    target, build, platform = lock.target, lock.build, lock.target.platform
    if build and target.vendor == "nvidia" and not (target.driver or target.jetpack):
        minimum = minimum_driver(Knowledge(), build.backend, platform)
        yield f"a current driver; this build needs {minimum or 'a recent one'} or newer (set it with --driver)"
    if build and target.vendor == "amd" and not target.rocm:
        yield "a current amdgpu driver (set the ROCm version with --rocm)"
    if not platform.version and platform.system != "windows":
        library = {"linux": "glibc", "musl": "musl", "macos": "macOS"}[platform.system]
        yield f"{library} {ASSUMED_VERSION[platform.system]} (set it with --python-platform)"
    if build and build.assumed_from:
        yield f"that this build has the kernels of {build.assumed_from}"


def _changes(result: Locked) -> list[tuple[str, str | None, str | None]]:
    """torch first, then what moved, then what came or went."""
    old, new = result.previous.pins if result.previous else {}, result.lock.pins
    changed = [
        (name, old.get(name), new.get(name)) for name in old.keys() | new.keys() if old.get(name) != new.get(name)
    ]
    return sorted(changed, key=lambda change: (change[0] != TORCH, None in change, change[0]))
