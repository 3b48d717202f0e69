"""The locks of several profiles, summarised as one change."""

from collections.abc import Callable, Iterable, Iterator, Sequence

from accelres.cli import output
from accelres.knowledge.vocabulary import TORCH, is_accelerator_requirement
from accelres.lock.command import Locked
from accelres.model.finding import Finding
from accelres.support.versions import release_of

Rows = Iterable[tuple[str, str]]
_MOST_DIFFERENCES = 10
_IN_THE_TABLE = ("Torch", "Download")


def print_profiles(
    results: Sequence[Locked], written: bool, rows_of: Callable[[Locked], Rows], *, compares: bool = True
) -> None:
    """Print several locks, saying once what they all share. `rows_of` gives the summary of one lock."""
    for state, paths in _by_state(results, written).items():
        output.result(state.format(", ".join(paths)))
    if not any(result.changed or result.solved.holds for result in results):
        return
    summaries = {_name(result): dict(rows_of(result)) for result in results}
    labels = dict.fromkeys(label for rows in summaries.values() for label in rows if label not in _IN_THE_TABLE)
    output.result_rows((label, _merged(label, summaries)) for label in sorted(labels, key=lambda x: x == "Changes"))
    if not compares:
        return
    output.result()
    table = [["", *summaries], *_differences(results), ["packages", *(str(len(r.lock.packages)) for r in results)]]
    if any(result.solved.download_size for result in results):
        table.append(["download", *(_short(rows.get("Download", "")) for rows in summaries.values())])
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    for row in table:
        output.result("  " + "  ".join(map(str.ljust, row, widths)).rstrip())


def torch_differences(results: Sequence[Locked]) -> Iterator[Finding]:
    by_release: dict[str, list[str]] = {}
    for result in results:
        if result.lock.build:
            by_release.setdefault(result.lock.build.release, []).append(_name(result))
    if len(by_release) > 1 and any(result.changed for result in results):
        listed = "; ".join(f"{release} for {', '.join(names)}" for release, names in by_release.items())
        cause = f"the profiles have different torch releases, so one does not test what another runs: {listed}"
        fix = "`accelres lock --same-torch --allow-torch-change` takes the newest release that fits them all"
        yield Finding("torch-differs", "warning", cause, fix)


def _name(result: Locked) -> str:
    return result.job.profile or result.path.name.removeprefix("requirements.").removesuffix(".lock")


def _by_state(results: Sequence[Locked], written: bool) -> dict[str, list[str]]:
    states: dict[str, list[str]] = {}
    for result in results:
        state = "Up to date: {}" if not result.changed else "Locked {}" if written else "{} would change"
        states.setdefault(state, []).append(str(result.path))
    return states


def _merged(label: str, summaries: dict[str, dict[str, str]]) -> str:
    """Give each line of a row once, after the names of its profiles unless it holds for all."""
    holders: dict[str, list[str]] = {}
    for name, rows in summaries.items():
        for line in rows.get(label, "").splitlines():
            holders.setdefault(line, []).append(name)
    shared = [line for line, names in holders.items() if len(names) == len(summaries)]
    return "\n".join(
        [*shared, *(f"{', '.join(names)}: {line}" for line, names in holders.items() if line not in shared)]
    )


def _differences(results: Sequence[Locked]) -> Iterator[list[str]]:
    """List torch and the packages whose releases differ. Torch's libraries are left out, as they follow its build."""
    if any(result.lock.build for result in results):
        yield [TORCH, *(str(result.lock.build or "-") for result in results)]
    pins = [result.lock.pins for result in results]
    names = {name for each in pins for name in each if not is_accelerator_requirement(name)}
    rows = [[name, *(each.get(name, "-") for each in pins)] for name in sorted(names - {TORCH})]
    rows = [row for row in rows if len({release_of(version) for version in row[1:]}) > 1]
    yield from rows[:_MOST_DIFFERENCES]
    if len(rows) > _MOST_DIFFERENCES:
        yield [f"and {len(rows) - _MOST_DIFFERENCES} more", *[""] * len(results)]


def _short(download: str) -> str:
    size, _, further = download.partition(",")
    return f"over {size}" if further else size
