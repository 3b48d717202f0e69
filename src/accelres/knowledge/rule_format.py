"""The format of a rules file: which keys each kind takes, and what their values may be."""

import re
from collections.abc import Callable, Collection, Mapping
from typing import Any

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from accelres.knowledge.vocabulary import in_family
from accelres.model.build import backend_named
from accelres.model.errors import InputError
from accelres.model.finding import Place
from accelres.support.names import nearest

FORMAT = 1
Entry = dict[str, Any]
Reader = Callable[[Any], Any]


def _text(value: Any) -> str:
    if not isinstance(value, str) or not value.strip():
        raise ValueError("must be a string that is not empty")
    return value


def _prose(value: Any) -> str:
    return " ".join(_text(value).split())


def _flag(value: Any) -> bool:
    if not isinstance(value, bool):
        raise ValueError("must be true or false")
    return value


def _shaped(pattern: str, shape: str) -> Reader:
    def read(value: Any) -> str:
        if not re.fullmatch(pattern, _text(value)):
            raise ValueError(f"must be {shape}, not {value!r}")
        return str(value)

    return read


def _name(value: Any) -> str:
    return canonicalize_name(_text(value), validate=True)


def _specifier(value: Any) -> str:
    if not isinstance(value, str):
        raise ValueError('must be a version range in quotes, such as ">=2.2"')
    try:
        SpecifierSet(value)
    except ValueError:
        raise ValueError(f'must be a version range such as ">=2.2,<3", not {value!r}') from None
    return "".join(value.split())


def _range(value: Any) -> str:
    return _specifier(_text(value))


def _requirement(value: Any) -> str:
    Requirement(_text(value))
    return str(value)


def _pattern(value: Any) -> str:
    try:
        matches_anything = re.search(_text(value), "")
    except re.error as error:
        raise ValueError(f"is not a regular expression: {error}") from None
    if matches_anything:
        raise ValueError("matches every text")
    return str(value)


def _label(value: Any) -> str:
    try:
        groups = re.compile(value).groupindex.keys()
    except (re.error, TypeError) as error:
        raise ValueError(f"is not a regular expression: {error}") from None
    if groups - {"torch", "backend", "abi"}:
        raise ValueError("may name only the groups torch, backend and abi")
    return str(value)


def _backend(value: Any) -> str:
    if _text(value) not in ("cuda", "rocm") and not backend_named(value):
        raise ValueError(f"must name cpu, cuda, rocm, xpu or a backend such as cu126, not {value!r}")
    return str(value)


def _ranges(value: Any) -> dict[str, str]:
    if not isinstance(value, dict):
        raise ValueError('must be a table of packages and ranges, such as { torch = "<2.3" }')
    return {_name(name): _specifier(specifier) for name, specifier in value.items()}


def _many(read: Reader) -> Reader:
    """Make a reader of a list, which also accepts a single item."""
    return lambda value: [read(item) for item in (value if isinstance(value, list) else [value])]


_ID = _shaped(r"[a-z0-9]+([.-][a-z0-9]+)*", "lower-case words joined by hyphens")
_SEVERITY = _shaped("error|warning", "error or warning")
_KEEP = _shaped("one|last|named|equal", "one, last, named or equal")
_PLATFORM = _shaped(r"(linux|musl|macos|windows)(_\w+)?", "linux, musl, macos, windows or a key such as linux_aarch64")
_COMMON: dict[str, Reader] = {"id": _ID, "reason": _prose, "evidence": _many(_prose)}
_CASES = {"trips": _many(_text), "passes": _many(_text)}
_SIGNATURE = {
    "signature": _pattern,
    "also": _many(_pattern),
    "frames": _pattern,
    "general": _flag,
    "example": _many(_text),
}
_SCOPE = {"when": _ranges, "backends": _many(_backend), "feature": _ID, "fix": _prose}
_STEP = {"when": _ranges, "needs": _range}
_FACT = {
    "package": _name,
    "versions": _range,
    "torch": _range,
    "backend": _backend,
    "cxx11-abi": _flag,
    "unusable": _flag,
    "system-rocm": _flag,
    "glibc": _shaped(r"\d+\.\d+", "a version such as 2.32"),
    "kernels": _many(_shaped(r"\d+\.\da?(\+PTX)?|gfx\w+", "an architecture such as 9.0, 9.0+PTX or gfx90a")),
}
_SEEN = {"package": _name, "versions": _range, "torch": _range, "python": _range}
_PAGE = _shaped(
    r"https?://[^\s/{}]+/(?:[^\s{}]|\{(?:name|version|backend|torch)\})*",
    "a URL, which may hold {name}, {version}, {backend} and {torch}",
)
_SOURCE = {
    "consent": _ID,
    "packages": _many(_name),
    "versions": _range,
    "same-version-as": _name,
    "seen": _many(lambda row: _read_table(row, ("torch",), _SEEN)),
    "page": _PAGE,
    "variants": _PAGE,
    "home": _shaped(r"https?://[^\s/{}]+/[^\s{}]*", "a URL"),
    "backends": _many(_text),
    "labels": _many(_label),
    "seen-on": _many(_text),
    "repository": _shaped(r"[\w.-]+/[\w.-]+", "OWNER/NAME on GitHub"),
    "own-torch": _shaped("cuda|rocm|xpu|cpu", "cuda, rocm, xpu or cpu"),
    "facts": _many(lambda fact: _read_table(fact, (), _FACT)),
}

# For each kind: the keys that it requires beside `id` and `reason`, and every key that it takes.
KINDS: dict[str, tuple[tuple[str, ...], dict[str, Reader]]] = {
    "bound": (
        ("package",),
        {"package": _name, "needs": _range, "severity": _SEVERITY, "platforms": _many(_PLATFORM), "python": _range}
        | {"glibc": _range, "steps": _many(lambda step: _read_table(step, ("when", "needs"), _STEP))}
        | (_SCOPE | _SIGNATURE | _CASES),
    ),
    "addition": (
        ("package",),
        {"package": _name, "needs": _range, "severity": _SEVERITY, "platforms": _many(_PLATFORM), "python": _range}
        | {"when": _ranges, "unless": _ranges, "feature": _ID, "module": _many(_text)}
        | {"steps": _many(lambda step: _read_table(step, ("when",), _STEP))}
        | (_SIGNATURE | _CASES),
    ),
    "feature": (
        (),
        {"torch": _range, "uses": _many(_shaped(r"\w+(\.\w+)*", "a name, dotted or not")), "implied-by": _name}
        | _CASES,
    ),
    "extra": (("package", "extra", "beside"), {"package": _name, "extra": _name, "beside": _name}),
    "overlap": (
        ("packages", "fix"),
        {"packages": _many(_name), "fix": _prose, "severity": _SEVERITY, "keep": _KEEP}
        | {"fuller": _many(_name)}
        | _CASES,
    ),
    "compiled": (
        ("package",),
        {"package": _name, "needs-toolkit": _flag, "needs-gpu": _flag, "build-requires": _many(_requirement)}
        | {"arch-variables": _many(_shaped(r"[A-Za-z_]\w*", "the name of an environment variable"))}
        | _CASES,
    ),
    "metadata": (
        ("package", "requires-dist"),
        {"package": _name, "versions": _range, "requires-dist": _many(_requirement)}
        | {"extras": _many(_name), "requires-python": _range},
    ),
    "source": (("packages", "labels"), _SOURCE),
    "pinner": (("packages",), {"packages": _many(_name)}),
    "period": (
        ("role", "packages"),
        {
            "role": _shaped(
                "foundation|patched|tooling|utility|series", "foundation, patched, tooling, utility or series"
            )
        }
        | {"packages": _many(_name), "versions": _range},
    ),
    "floor": (("package", "affects"), {"package": _name, "affects": _many(_range), "indirect": _flag}),
    "advisory": (("fix",), {"unless": _ranges} | _SCOPE | _SIGNATURE | _CASES),
}


def read_document(document: Mapping[str, Any], file: str, text: str = "") -> list[Entry]:
    """Return the checked and normalised entries, each with its `kind` and `file`. `text` gives errors their line."""
    if document.get("format") != FORMAT or isinstance(document["format"], bool):
        found = f"has format {document['format']!r}" if "format" in document else "has no `format` key"
        hint = f"start the file with `format = {FORMAT}`; a later format needs a newer accelres"
        raise InputError(f"this rules file {found}", hint, file)
    entries: dict[str, Entry] = {}
    for kind, tables in document.items():
        if kind == "format":
            continue
        if kind not in KINDS:
            raise InputError(f"unknown kind of rule `{kind}`", f"use {_nearest(kind, KINDS)}", file)
        if not isinstance(tables, list):
            raise InputError(f"`{kind}` must be an array of tables", f"write [[{kind}]], with two brackets", file)
        for position, table in enumerate(tables):
            try:
                entry = _read_entry(kind, table)
                if entry["id"] in entries:
                    raise ValueError("`id` is used twice")
            except ValueError as error:
                label = table.get("id") if isinstance(table, dict) else None
                where = f"{kind} `{label}`" if label else f"{kind} number {position + 1}"
                place = Place(file, _line_of(text, kind, position))
                hint = "correct the rule; docs/reference/rule-format.md has the format"
                raise InputError(f"{where}: {error}", hint, place) from None
            entries[entry["id"]] = {"kind": kind, **entry, "file": file}
    return list(entries.values())


def _check_source(entry: Entry) -> None:
    page = entry.get("page", "")
    if not (page or "repository" in entry):
        raise ValueError("give `page` or `repository`")
    if members := list(filter(in_family, entry["packages"])):
        raise ValueError(f"{members[0]} comes from the PyTorch index; name another with --torch-index-url")
    if "{version}" in page and ("{torch}" in page or any("(?P<torch>" in label for label in entry["labels"])):
        raise ValueError("a `page` for each {version} takes torch from the wheel's requirements, not from its label")
    if "own-torch" in entry and not page.endswith("/{name}/"):
        raise ValueError("with `own-torch`, `page` must end in /{name}/")


def _read_entry(kind: str, table: Any) -> Entry:
    required, readers = KINDS[kind]
    entry = _read_table(table, ("id", "reason", *required), _COMMON | readers)
    if kind in ("bound", "addition"):
        is_whole = "needs" in entry if kind == "bound" else bool(entry.get("when"))
        if not entry.get("steps", is_whole) or ("steps" in entry and {"when", "needs"} & entry.keys()):
            raise ValueError("give either `when` and `needs`, or `steps`")
        if any(entry["package"] in step.get("when", ()) for step in entry.get("steps", [entry])):
            raise ValueError("`when` must not name `package` itself")
    if kind == "source":
        _check_source(entry)
    if kind == "period" and (entry["role"] == "series") != ("versions" in entry):
        raise ValueError("give `versions` for the role `series`, and for no other")
    if kind == "overlap" and not set(entry.get("fuller", ())) <= set(entry["packages"]):
        raise ValueError("`fuller` must name some of `packages`")
    if kind == "overlap" and len(set(entry["packages"])) < 2:
        raise ValueError("`packages` must name at least two")
    if kind == "advisory" and not entry.get("when") and "signature" not in entry:
        raise ValueError("give `when` or `signature`, or it is never shown")
    for key in _SIGNATURE:
        if key in entry and "signature" not in entry:
            raise ValueError(f"`{key}` needs a `signature`")
    return entry


def _read_table(table: Any, required: tuple[str, ...], readers: Mapping[str, Reader]) -> Entry:
    if not isinstance(table, dict):
        raise ValueError("must be a table")
    entry = {}
    for key, value in table.items():
        if key not in readers:
            raise ValueError(f"unknown key `{key}`; use {_nearest(key, readers)}")
        try:
            entry[key] = readers[key](value)
        except ValueError as error:
            raise ValueError(f"`{key}` {str(error).splitlines()[0]}") from None
    for key in required:
        if key not in entry:
            raise ValueError(f"`{key}` is missing")
    return entry


def _nearest(word: str, choices: Collection[str]) -> str:
    close = nearest(word, choices)
    return f"`{close}`" if close else f"one of {', '.join(choices)}"


def _line_of(text: str, kind: str, position: int) -> int | None:
    headers = list(re.finditer(rf"(?m)^[ \t]*\[\[[ \t]*(?:[\w.]+\.)?{kind}[ \t]*\]\]", text))
    return text.count("\n", 0, headers[position].start()) + 1 if position < len(headers) else None
