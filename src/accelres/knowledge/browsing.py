"""Describe rules and tables in words, for `accelres db`."""

import textwrap
from itertools import groupby

from packaging.version import Version

from accelres.knowledge.companions import Companion
from accelres.knowledge.database import Entry, Knowledge
from accelres.knowledge.wording import ranges, statement
from accelres.model.target import Platform

_PROSE = ("reason", "fix", "evidence")
_STATED = ("id", "kind", "package", "packages", "when", "needs", "steps", "torch", "extra", "beside", "versions")
_WIDTH = 96


def packages_of(entry: Entry) -> set[str]:
    names = {entry[key] for key in ("package", "beside") if key in entry}
    names.update(entry.get("packages", ()), *(step.get("when", ()) for step in entry.get("steps", [entry])))
    return names | {"torch"} if "torch" in entry else names


def summary(entry: Entry) -> str:
    lines = _statements(entry)
    notes = [
        *([f"{len(lines)} steps"] if len(lines) > 1 else []),
        *([f"feature {entry['feature']}"] if "feature" in entry else []),
        *(["warning"] if entry.get("severity") == "warning" else []),
    ]
    line = textwrap.shorten(lines[-1], _WIDTH, placeholder=" ...")
    return f"{line} ({', '.join(notes)})" if notes else line


def rows_of(entry: Entry) -> list[tuple[str, str]]:
    rows = [("rule", "\n".join(_statements(entry)))] if _statements(entry) != [entry["reason"]] else []
    for key, value in entry.items():
        if key not in _STATED:
            items = map(_plain, value if isinstance(value, list) else [value])
            rows.append((key, "\n".join(map(_wrapped, items) if key in _PROSE else items)))
    return rows


def companion_rows(knowledge: Knowledge, name: str) -> list[tuple[str, str]]:
    """List what each run of a compiled companion's releases was built for. Other packages have no rows."""
    table, platform = knowledge.companions, Platform.parse("linux")
    if name not in table.names:
        return []
    versions = sorted(table.versions(name), key=Version)
    rows = []
    for built_for, run in groupby(versions, lambda version: _built_for(table.lookup(name, version, platform))):
        first, *rest = run
        if built_for:
            rows.append((f"{first} to {rest[-1]}" if rest else first, built_for))
    return rows


def _built_for(companion: Companion | None) -> str:
    if companion is None:
        return ""
    torch = f"torch{companion.torch}" if companion.torch else "any torch"
    libraries = " ".join(map(str, companion.libraries))
    return ", ".join(filter(None, [torch, str(companion.backend or companion.family or ""), libraries]))


def _statements(entry: Entry) -> list[str]:
    match entry["kind"]:
        case "bound" | "addition":
            return [statement(bound) for bound in Knowledge([entry]).bounds]
        case "feature" if "torch" in entry:
            return [f"needs torch{entry['torch']}"]
        case "extra":
            return [f"beside {entry['beside']}, {entry['package']} obeys {entry['package']}[{entry['extra']}]"]
        case "overlap" | "pinner" | "period":
            return [", ".join(name + entry.get("versions", "") for name in entry["packages"])]
        case "floor":
            return [f"prefers a later release to {entry['package']}{' or '.join(entry['affects'])}"]
        case "source":
            return [f"--prebuilt {entry.get('consent', entry['id'])} takes wheels of {', '.join(entry['packages'])}"]
        case "compiled":
            return [f"{entry['package']} compiles against torch"]
        case "metadata":
            return [f"stands in for the metadata of {entry['package']}{entry.get('versions', '')}"]
        case "advisory" if entry.get("when"):
            return [f"a note for {ranges(entry['when'])}"]
    return [entry["reason"]]


def _plain(value: object) -> str:
    """Write a table or a list on one line."""
    if isinstance(value, dict):
        return ", ".join(f"{key} {_plain(item)}" for key, item in value.items())
    return " ".join(map(str, value)) if isinstance(value, list) else str(value)


def _wrapped(text: str) -> str:
    return textwrap.fill(text, _WIDTH, break_long_words=False, break_on_hyphens=False)
