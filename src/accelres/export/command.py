"""`export uv`: hand the decision of one lock, or of one lock for each profile, to `uv lock`."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from accelres.export.decision import Decision, decide
from accelres.export.editor import Editor
from accelres.export.locks import ExportedLock, locks_by_extra
from accelres.export.writer import write_decisions
from accelres.inputs.settings import PYPROJECT, load_knowledge, load_settings
from accelres.knowledge.vocabulary import TORCH
from accelres.model.errors import InputError, RefusalError
from accelres.model.finding import Finding, Place
from accelres.model.progress import Progress
from accelres.support.exported import exported_pins
from accelres.support.files import write_atomically
from accelres.support.text import decode_exactly, encode_like, parse_toml, read_bytes

# Options that shaped a lock, but that uv reads only from its own settings.
_UV_KEYS = {
    "constraint": "constraint-dependencies",
    "override": "override-dependencies",
    "exclude": "exclude-dependencies",
    "exclude_newer": "exclude-newer",
    "index_url": "index",
    "extra_index_url": "index",
    "find_links": "find-links",
}


class Exported(NamedTuple):
    decisions: Mapping[str, Decision]
    """By the name of its extra; a single decision has no extra, and its key is empty."""
    changed: bool
    findings: list[Finding]


def export_uv(lock_files: Sequence[str], flags: Mapping[str, Any], progress: Progress, *, write: bool) -> Exported:
    if not Path(PYPROJECT).is_file():
        raise InputError(f"there is no {PYPROJECT} here", "run this in the project's folder, or start with `uv init`")
    data = read_bytes(PYPROJECT)
    text = decode_exactly(data)
    editor = Editor(text.replace("\r\n", "\n"), PYPROJECT)

    locks = locks_by_extra(lock_files, flags, progress)
    decisions = {extra: _decide(each, flags) for extra, each in locks.items()}
    findings = [finding for each in locks.values() for finding in (*each.findings, *_left_out(each, editor))]
    findings += _torch_changes(
        [pin.partition(" ")[0] for pin in exported_pins(text, TORCH)], list(locks.values()), flags
    )
    findings += write_decisions(editor, decisions)

    edited = editor.text()
    changed = parse_toml(edited, PYPROJECT) != parse_toml(text, PYPROJECT)
    if changed and write:
        edited = edited.replace("\n", "\r\n") if "\r\n" in text else edited
        write_atomically(Path(PYPROJECT), encode_like(data, edited))
    return Exported(decisions, changed, list(dict.fromkeys(findings)))


def _decide(decided: ExportedLock, flags: Mapping[str, Any]) -> Decision:
    lock = decided.lock
    if lock.build and lock.build.origin == "environment":
        hint = "use `accelres install`, or lock again without --keep-torch"
        raise RefusalError(f"torch {lock.build} comes from the environment, and `uv sync` would replace it", hint)
    return decide(lock, load_knowledge(load_settings(flags, decided.options)))


def _torch_changes(before: list[str], locks: list[ExportedLock], flags: Mapping[str, Any]) -> Iterator[Finding]:
    """Without a lock, only the last export remembers the target, and this machine must not quietly take its place."""
    after = [each.lock.build.version for each in locks if each.lock.build]
    if not set(before) - set(after):
        return
    change = f"torch changes from {', '.join(before)} to {', '.join(after) or 'none'}"
    if any(each.for_this_machine for each in locks) and not flags.get("allow_torch_change"):
        hint = "name the target with --gpu or --profile, or pass --allow-torch-change"
        raise RefusalError(f"for this machine's hardware, {change}", hint)
    yield Finding("export-uv", "warning", change, None, Place(PYPROJECT))


def _left_out(decided: ExportedLock, editor: Editor) -> Iterator[Finding]:
    def finding(cause: str, fix: str) -> Finding:
        return Finding("export-uv", "warning", cause, fix, Place(PYPROJECT))

    options = {key.replace("-", "_"): value for key, value in decided.options.items()}
    uv = editor.get("tool", "uv")
    for option, key in _UV_KEYS.items():
        if options.get(option) and key not in uv:
            yield finding(f"--{option.replace('_', '-')} is not passed on to uv", f"set `{key}` under [tool.uv]")
    if not decided.lock.build and editor.get("project", "optional-dependencies") | editor.get("dependency-groups"):
        yield finding(
            "the decision has no torch", "if an extra or a group brings it, name that with --extra or --group"
        )
    for source in options.get("sources", ()):
        if not re.search(r"(pyproject\.toml|^\.(\[.*\])?)$", source):
            yield finding(f"uv does not read {source}", f"move its requirements to the project: uv add -r {source}")
    for name in (package.name for package in decided.lock.packages if package.compiled):
        if not uv.keys() & {"no-build-isolation", "no-build-isolation-package", "extra-build-dependencies"}:
            fix = f'set no-build-isolation-package = ["{name}"] under [tool.uv]'
            yield finding(f"{name} must be compiled against the locked torch", fix)
    if Path("uv.toml").is_file():
        yield finding(
            "uv.toml takes the place of the indexes and constraints in [tool.uv]", f"merge it into {PYPROJECT}"
        )
