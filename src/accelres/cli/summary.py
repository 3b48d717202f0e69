"""What the commands say about a lock, as text and as JSON."""

from collections.abc import Iterator, Sequence

from accelres.cli import output
from accelres.cli.profiles import print_profiles, torch_differences
from accelres.environment.choosing import pinned_python
from accelres.knowledge.database import Knowledge
from accelres.knowledge.drivers import minimum_driver
from accelres.knowledge.vocabulary import TORCH
from accelres.knowledge.wording import period_line
from accelres.lock.command import Locked
from accelres.lock.solved import Solved
from accelres.model.finding import Finding
from accelres.model.lock import Lock
from accelres.model.target import ASSUMED_VERSION
from accelres.support.names import size_in_words

_MOST_CHANGES = 12
_LONGEST_LABEL = 8
"""A longer name would push every row to the right. The reason names the package anyway."""


def findings_of(results: Sequence[Locked]) -> list[Finding]:
    findings = list(dict.fromkeys(finding for result in results for finding in result.solved.findings))
    if len(results) > 1:
        findings += torch_differences(results)
    return findings


def print_locks(results: Sequence[Locked], written: bool, *, only_changes: bool = False) -> None:
    """Print the summary. `only_changes` leaves out what was true before, unless the target or torch is new."""
    if only_changes and all(map(_keeps_torch, results)):
        print_profiles([result for result in results if result.changed], written, _new_rows, compares=False)
    elif len(results) == 1:
        _print_summary(results[0], written)
    else:
        print_profiles(results, written, _rows)


def _print_summary(result: Locked, written: bool) -> None:
    lock = result.lock
    count = output.counted(len(lock.packages), "package")
    if not result.changed:
        output.result(f"{result.path} is up to date ({count}{f', torch {lock.build}' if lock.build else ''})")
        if not (result.solved.holds or lock.tested):
            return
    else:
        output.result(f"Locked {count} in {result.path}" if written else f"{result.path} would change ({count})")
    output.result_rows(_rows(result))


def describe(result: Locked, written: bool) -> dict[str, object]:
    lock, build = result.lock, result.lock.build
    prebuilt = {package.name: package.prebuilt for package in lock.packages if package.prebuilt}
    return {
        "path": result.path.as_posix(),
        "profile": result.job.profile,
        "changed": result.changed,
        "written": written and result.changed,
        "target": lock.target.to_dict(),
        "torch": build and build.to_json(),
        "torch_source": result.solved.source,
        "held_by": dict(result.solved.holds),
        "periods": [period._asdict() for period in lock.periods],
        "rules": list(lock.rules),
        **({"tested": lock.tested._asdict()} if lock.tested else {}),
        **({"prebuilt": prebuilt, "prebuilt_costs": list(result.solved.wheel_costs)} if prebuilt else {}),
        **({"built": built} if (built := [each.name for each in lock.packages if each.is_source]) else {}),
        "hashed": lock.hashed,
        "needs_no_deps": lock.no_deps,
        "download_size": result.solved.download_size,
        "packages": lock.pins,
        "changes": [{"name": name, "from": old, "to": new} for name, old, new in _changes(result)],
        "findings": [finding.to_json() for finding in result.solved.findings],
    }


def _keeps_torch(result: Locked) -> bool:
    before, lock = result.job.previous, result.lock
    return before is not None and before.target == lock.target and before.pins.get(TORCH) == lock.pins.get(TORCH)


def _new_rows(result: Locked) -> Iterator[tuple[str, str]]:
    """Yield the rows of the summary as far as they are about a package that changed."""
    before, lock = result.job.previous, result.lock
    assert before is not None
    changed = {name for name, _, _ in _changes(result)}
    new = lock._replace(
        packages=tuple(package for package in lock.packages if package.name in changed),
        periods=tuple(period for period in lock.periods if changed.intersection(period.packages)),
        rules=tuple(rule for rule in lock.rules if rule not in before.rules),
        no_deps=lock.no_deps and not before.no_deps,
    )
    holds = {name: reasons for name, reasons in result.solved.holds.items() if name in changed}
    yield from _package_rows(result.solved._replace(lock=new, holds=holds))
    yield from _change_rows(result)


def _rows(result: Locked) -> Iterator[tuple[str, str]]:
    lock, target = result.lock, result.lock.target
    yield "Target", f"{target.hardware}; Python {target.python}; {target.platform}"
    if assumed := [*_assumptions(lock, result.job.knowledge), *_taken_from_here(result)]:
        yield "Assumed", "\n".join(assumed)
    if lock.build:
        source = result.solved.source
        yield "Torch", f"{lock.build}, {f'from {source}' if source else 'provided by the environment'}"
    yield from _package_rows(result.solved)
    if result.solved.download_size:
        unknown = any(p.files and not p.files[0].size for p in lock.packages) or lock.from_catalogue
        yield (
            "Download",
            size_in_words(result.solved.download_size) + (", plus files of unpublished size" if unknown else ""),
        )
    yield from _change_rows(result)


def _package_rows(solved: Solved) -> Iterator[tuple[str, str]]:
    lock = solved.lock
    holds: dict[str, list[str]] = {}
    for name, reasons in solved.holds.items():
        holds.setdefault(f"Held: {name}" if len(name) <= _LONGEST_LABEL else "Held", []).extend(reasons)
    yield from ((label, "\n".join(reasons)) for label, reasons in holds.items())
    if lock.periods:
        yield "Period", period_line(lock.periods)
    if lock.rules:
        yield "Rules", ", ".join(lock.rules)
    if prebuilt := [f"{each.name} {each.version}, from {each.prebuilt}" for each in lock.packages if each.prebuilt]:
        dearer = ", ".join(solved.wheel_costs)
        costs = [f"the cost: {dearer}"] if dearer else []
        yield "Prebuilt", "\n".join(prebuilt + costs)
    if compiled := ", ".join(package.name for package in lock.packages if package.compiled):
        yield "Compiled", f"{compiled}: built against torch, so install torch first, as `accelres install` does"
    if built := [package.name for package in lock.packages if package.is_source and not package.compiled]:
        yield "Built", f"{', '.join(built)}: no wheel, so built from source at install"
    if lock.tested:
        yield "Tested", f"{lock.tested.what} passed on {lock.tested.where}"
    if lock.no_deps:
        yield "Install", "this lock departs from published metadata, so plain pip and uv need --no-deps"


def _change_rows(result: Locked) -> Iterator[tuple[str, str]]:
    if result.job.previous and (changes := _changes(result)):
        lines = [
            f"{name} {old} -> {new}" if old and new else f"{'+' if new else '-'} {name} {old or new}"
            for name, old, new in changes
        ]
        more = [f"and {len(lines) - _MOST_CHANGES} more"] if len(lines) > _MOST_CHANGES else []
        yield "Changes", "\n".join(lines[:_MOST_CHANGES] + more)


def _assumptions(lock: Lock, knowledge: Knowledge) -> Iterator[str]:
    target, build, platform = lock.target, lock.build, lock.target.platform
    if build and target.vendor == "nvidia" and not (target.driver or target.jetpack):
        minimum = minimum_driver(knowledge, build.backend, platform)
        yield f"a current driver; this build needs {minimum or 'a recent one'} or newer (set it with --driver)"
    if build and target.vendor == "amd" and not target.rocm:
        yield "a current amdgpu driver (set the ROCm version with --rocm)"
    if not platform.version and platform.system != "windows":
        library = {"linux": "glibc", "musl": "musl", "macos": "macOS"}[platform.system]
        yield f"{library} {ASSUMED_VERSION[platform.system]} (set it with --python-platform)"
    if build and build.assumed_from:
        yield f"that this build has the kernels of {build.assumed_from}"


def _taken_from_here(result: Locked) -> Iterator[str]:
    """Say what a first lock for a GPU that was only named has taken from this machine."""
    job, target = result.job, result.lock.target
    settings = job.settings
    if job.previous or job.chosen.source != "--gpu" or not (target.gpus and result.lock.build):
        return
    if target.platform.version and not settings.python_platform:
        yield f"{target.platform}, as on this machine (set it with --python-platform)"
    is_stated = "python_version" in settings.origins or settings.python or job.inputs.python_version
    if not (is_stated or pinned_python(settings.root)):
        yield f"Python {target.python}, chosen on this machine (set it with --python-version)"


def _changes(result: Locked) -> list[tuple[str, str | None, str | None]]:
    """List the changes: torch first, then what moved, then what came or went."""
    old, new = result.job.previous.pins if result.job.previous else {}, result.lock.pins
    changed = [
        (name, old.get(name), new.get(name)) for name in old.keys() | new.keys() if old.get(name) != new.get(name)
    ]
    return sorted(changed, key=lambda change: (change[0] != TORCH, None in change, change[0]))
