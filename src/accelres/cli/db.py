"""`accelres db`: list, show and validate the knowledge."""

import argparse
from collections import Counter

from packaging.utils import canonicalize_name

from accelres.cli import output
from accelres.cli.options import add_format, flags
from accelres.inputs.settings import load_knowledge
from accelres.knowledge.browsing import companion_rows, packages_of, rows_of, summary
from accelres.knowledge.cuda import gpu_tables
from accelres.knowledge.database import Entry, Knowledge, suggestion
from accelres.knowledge.rule_format import KINDS
from accelres.knowledge.rule_validation import validate
from accelres.model.errors import InputError
from accelres.project.project import Project


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "accelres db list [PACKAGE...] | show ID|PACKAGE... | validate [FILE...]  [options]"
    parser.add_argument("action", choices=["list", "show", "validate"], help="what to do")
    parser.add_argument("words", nargs="*", metavar="NAME", help="packages, rule ids or rules files")
    parser.add_argument("--kind", choices=list(KINDS), help="list only rules of this kind")
    add_format(parser)


def run(arguments: argparse.Namespace) -> int:
    settings = Project.load(flags(arguments)).settings
    as_json = arguments.format == "json"
    if arguments.action == "validate":
        return _validate(load_knowledge(settings._replace(rules=(*settings.rules, *arguments.words))), as_json)
    if arguments.action == "show":
        _show(load_knowledge(settings), arguments.words, as_json)
    else:
        _list(load_knowledge(settings), arguments.words, arguments.kind, as_json)
    return 0


def _list(knowledge: Knowledge, packages: list[str], kind: str | None, as_json: bool) -> None:
    wanted = set(map(canonicalize_name, packages))
    entries = [
        entry
        for entry in knowledge.entries.values()
        if kind in (None, entry["kind"]) and (not wanted or wanted & packages_of(entry))
    ]
    if as_json:
        output.result_json({"rules": _as_json(knowledge, entries)})
        return
    if not entries:
        output.note("no rule matches")
    for name in KINDS:
        if group := sorted((entry for entry in entries if entry["kind"] == name), key=lambda entry: entry["id"]):
            output.result(f"{name} ({len(group)})")
            output.result_rows((_label(knowledge, entry), summary(entry)) for entry in group)


def _show(knowledge: Knowledge, words: list[str], as_json: bool) -> None:
    if not words:
        raise InputError("name a rule or a package", "for example: accelres db show torch-numpy2")
    entries: dict[str, Entry] = {}
    tables: dict[str, list[tuple[str, str]]] = {}
    cuda: dict[str, list[tuple[str, str]]] = {}
    for word in words:
        name = str(canonicalize_name(word))
        if word in knowledge.entries:
            entries[word] = knowledge.entries[word]
            continue
        naming = {rule: entry for rule, entry in knowledge.entries.items() if name in packages_of(entry)}
        entries |= naming
        package = name.removesuffix("-torch").removesuffix("-backend")
        cuda |= (uses := gpu_tables(knowledge, name))
        if rows := companion_rows(knowledge, package):
            tables[package] = rows
        elif not (naming or uses):
            raise InputError(f"no rule has the id {word!r} or names that package", suggestion(word, knowledge.entries))
    if as_json:
        built_for = {package: dict(rows) for package, rows in tables.items()}
        document = {"rules": _as_json(knowledge, list(entries.values())), "companions": built_for}
        output.result_json(document | ({"cuda": {title: dict(rows) for title, rows in cuda.items()}} if cuda else {}))
        return
    sections = [(f"{_label(knowledge, entry)} ({entry['kind']})", rows_of(entry)) for entry in entries.values()]
    sections += [(f"{name}-torch, {name}-backend (PyPI's Linux x86_64 wheels)", rows) for name, rows in tables.items()]
    sections += cuda.items()
    for position, (title, rows) in enumerate(sections):
        output.result(f"\n{title}" if position else title)
        output.result_rows(rows)


def _validate(knowledge: Knowledge, as_json: bool) -> int:
    findings = validate(knowledge)
    valid = not any(finding.severity == "error" for finding in findings)
    counts = Counter(entry["kind"] for entry in knowledge.entries.values())
    if as_json:
        output.result_json({"valid": valid, "counts": counts, "findings": [found.to_json() for found in findings]})
    else:
        output.findings(findings, as_result=True)
        if valid:
            kinds = ", ".join(f"{counts[kind]} {kind}" for kind in KINDS if counts[kind])
            output.result(f"{len(knowledge.entries)} rules are valid: {kinds}")
    return 0 if valid else 1


def _label(knowledge: Knowledge, entry: Entry) -> str:
    return f"{entry['id']}{' [ignored]' if entry['id'] in knowledge.ignored else ''}"


def _as_json(knowledge: Knowledge, entries: list[Entry]) -> list[Entry]:
    return [{**entry, "ignored": entry["id"] in knowledge.ignored} for entry in entries]
