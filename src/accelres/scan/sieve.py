"""Find the names in a file's text that may bound torch, which is many times quicker than parsing it.

Scopes, strings and guards are ignored, so some of the names that are found will not count.
"""

import re
from collections.abc import Iterator

from accelres.scan.ranges import Ranges

MUST_PARSE = ""
"""This candidate is never ruled out, so it makes the scan parse the file."""

_MODULE = r"torch(?:vision)?\b[\w.]*"
_FROM_IMPORT = re.compile(rf"from[ \t]+({_MODULE})[ \t]+import\b[ \t]*(\((?:#.*\n|[^)#])*\)|(?:.*\\\n)*.*)")
_IMPORT_AS = re.compile(rf"({_MODULE})[ \t]+as[ \t]+(\w+)")
_IMPORTED_NAME = re.compile(r"(\w+|\*)(?:\s+as\s+(\w+))?")
_ASSIGNED_TO = re.compile(r"(?<![\w.])(\w+)(?::[^=]*)? *:?= *$")
_MOST_ALIASES = 200  # Each costs a search of the whole text.
_LONGEST_CALL = 5000
_BRACKET = re.compile(r"[()]")


def candidates(text: str, ranges: Ranges) -> Iterator[str]:
    aliases = list(dict.fromkeys([("torch", "torch"), ("torchvision", "torchvision"), *_imports(text)]))
    assigned, seen = set(), set()
    for name, target in aliases:
        if name == "*" or len(aliases) > _MOST_ALIASES:
            yield MUST_PARSE
            continue
        if (need := ranges.of_name(target)).specifier:
            yield need.what
        # With the name first, rather than a word boundary, the search is a fast scan for a literal.
        for use in re.finditer(rf"{name}(?<![\w.]{name})\b(?P<rest>(?:\s*\.\s*\w+)*)\s*(?P<then>\(|=(?!=))?", text):
            dotted = target + "".join(use["rest"].split())
            if (need := ranges.of_name(dotted)).specifier:
                yield MUST_PARSE if use["then"] == "=" else need.what  # With `=`, the file may supply the name itself.
            if use["then"] == "(":
                arguments = _arguments(text, use.end()) if ranges.of_keywords(dotted) else ""
                if arguments is not None:
                    yield from _keywords_in(arguments, dotted, ranges)
                    continue
            if dotted not in seen:  # It may be called as a base class, or through `partial`.
                seen.add(dotted)
                yield from _keywords_in(text, dotted, ranges)
            if "=" in text[max(use.start() - 3, 0) : use.start()]:
                alias = _ASSIGNED_TO.search(text[max(use.start() - 200, 0) : use.start()].rpartition("\n")[2])
                if alias and (alias[1], name, use["rest"]) not in assigned:
                    assigned.add((alias[1], name, use["rest"]))
                    aliases.append((alias[1], dotted))


def _imports(text: str) -> Iterator[tuple[str, str]]:
    for module, name in _IMPORT_AS.findall(text):
        yield name, module
    for module, names in _FROM_IMPORT.findall(text):
        for name, alias in _IMPORTED_NAME.findall(re.sub(r"#.*", "", names)):
            yield alias or name, f"{module}.{name}"


def _keywords_in(text: str, dotted: str, ranges: Ranges) -> Iterator[str]:
    for keyword, need in ranges.of_keywords(dotted).items():
        if re.search(rf"{keyword}(?<![\w.]{keyword}) *=", text):
            yield need.what


def _arguments(text: str, start: int) -> str | None:
    """Return a call's arguments, or None if its closing bracket is far off or may lie in a string or a comment."""
    depth = 1
    for bracket in _BRACKET.finditer(text, start, start + _LONGEST_CALL):
        depth += 1 if bracket[0] == "(" else -1
        if not depth:
            inside = text[start : bracket.end()]
            hidden = inside.count('"') % 2 or inside.count("'") % 2 or "#" in inside.rpartition("\n")[2]
            return None if hidden else inside
    return None
