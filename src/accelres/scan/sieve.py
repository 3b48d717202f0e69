"""The names in a file's text that may bound torch. Finding them is many times quicker than parsing it.

Scopes, strings and guards are ignored, so more is let through than must be.
"""

from __future__ import annotations

import re
from collections.abc import Iterator

from accelres.scan.needs import keyword_ranges, needed_range, with_keyword

UNTOLD = ""
"""Stands for what only parsing can tell."""

_MODULE = r"torch(?:vision)?\b[\w.]*"
_FROM_IMPORT = re.compile(rf"from[ \t]+({_MODULE})[ \t]+import\b[ \t]*(\((?:#.*\n|[^)#])*\)|(?:.*\\\n)*.*)")
_IMPORT_AS = re.compile(rf"({_MODULE})[ \t]+as[ \t]+(\w+)")
_IMPORTED_NAME = re.compile(r"(\w+|\*)(?:\s+as\s+(\w+))?")
_ASSIGNED_TO = re.compile(r"(?<![\w.])(\w+)(?::[^=]*)? *:?= *$")
_BRACKET = re.compile(r"[()]")


def candidates(text: str) -> Iterator[str]:
    aliases = list(dict.fromkeys([("torch", "torch"), ("torchvision", "torchvision"), *_imports(text)]))
    assigned, seen = set(), set()
    for name, target in aliases:
        if name == "*":
            yield UNTOLD
            continue
        yield from _varying(target)
        # With the name first, rather than a word boundary, the search is a fast scan for a literal.
        for use in re.finditer(rf"{name}(?<![\w.]{name})\b((?:\s*\.\s*\w+)*)\s*(\(|=(?!=))?", text):
            dotted = target + "".join(use[1].split())
            if use[2] == "(":
                yield from _varying(dotted)
                if keyword_ranges(dotted):
                    yield from _varying_keywords(dotted, _arguments(text, use.end()))
                continue
            if dotted not in seen:  # it may be called as a base class, or through `partial`
                seen.add(dotted)
                yield from (*_varying(dotted), *_varying_keywords(dotted, text))
            if use[2] and needed_range(dotted)[0]:  # the file may supply the name itself
                yield UNTOLD
            if "=" in text[max(use.start() - 3, 0) : use.start()]:
                alias = _ASSIGNED_TO.search(text[text.rfind("\n", 0, use.start()) + 1 : use.start()][-200:])
                if alias and (alias[1], name, use[1]) not in assigned:
                    assigned.add((alias[1], name, use[1]))
                    aliases.append((alias[1], dotted))


def _imports(text: str) -> Iterator[tuple[str, str]]:
    for module, name in _IMPORT_AS.findall(text):
        yield name, module
    for module, names in _FROM_IMPORT.findall(text):
        for name, alias in _IMPORTED_NAME.findall(re.sub(r"#.*", "", names)):
            yield alias or name, f"{module}.{name}"


def _varying(dotted: str) -> tuple[str, ...]:
    specifier, name = needed_range(dotted)
    return (name,) if specifier else ()


def _varying_keywords(dotted: str, text: str) -> Iterator[str]:
    for keyword in keyword_ranges(dotted):
        if re.search(rf"{keyword}(?<![\w.]{keyword}) *=", text):
            yield with_keyword(dotted, keyword)


def _arguments(text: str, start: int) -> str:
    """Up to the bracket that closes the call; all the rest if that may lie in a string or a comment."""
    depth = 1
    for bracket in _BRACKET.finditer(text, start):
        depth += 1 if bracket[0] == "(" else -1
        if not depth:
            inside = text[start : bracket.end()]
            hidden = inside.count('"') % 2 or inside.count("'") % 2 or "#" in inside.rpartition("\n")[2]
            return text[start:] if hidden else inside
    return text[start:]
