"""Tell from its text that a file cannot bound torch, which is many times quicker than parsing it.

It ignores scopes, strings and guards, so it lets through more than it must.
"""

from __future__ import annotations

import re
from collections.abc import Iterator

from accelres.analysis.scanning.needs import keyword_ranges, needed_range

_MODULE = r"torch(?:vision)?\b[\w.]*"
_FROM_IMPORT = re.compile(rf"from[ \t]+({_MODULE})[ \t]+import\b[ \t]*(\((?:#.*\n|[^)#])*\)|(?:.*\\\n)*.*)")
_IMPORT_AS = re.compile(rf"({_MODULE})[ \t]+as[ \t]+(\w+)")
_IMPORTED_NAME = re.compile(r"(\w+|\*)(?:\s+as\s+(\w+))?")
_ASSIGNED_TO = re.compile(r"(?<![\w.])(\w+)(?::[^=]*)? *:?= *$")
_BRACKET = re.compile(r"[()]")


def may_bound_torch(text: str) -> bool:
    aliases = list(_imports(text))
    if any(name == "*" or needed_range(dotted)[0] for name, dotted in aliases):
        return True
    waiting = list(dict.fromkeys([("torch", "torch"), ("torchvision", "torchvision"), *aliases]))
    assigned = set()
    for name, target in waiting:
        # With the name first, rather than a word boundary, the search is a fast scan for a literal.
        for use in re.finditer(rf"{name}(?<![\w.]{name})\b((?:\s*\.\s*\w+)*)\s*(\(?)", text):
            dotted = target + "".join(use[1].split())
            if needed_range(dotted)[0] or _passes_varying_keyword(text, use, dotted):
                return True
            if not use[2] and "=" in text[max(use.start() - 3, 0) : use.start()]:
                alias = _ASSIGNED_TO.search(text[text.rfind("\n", 0, use.start()) + 1 : use.start()][-200:])
                if alias and (alias[1], use[0].strip()) not in assigned:
                    assigned.add((alias[1], use[0].strip()))
                    waiting.append((alias[1], dotted))
    return False


def _imports(text: str) -> Iterator[tuple[str, str]]:
    for module, name in _IMPORT_AS.findall(text):
        yield name, module
    for module, names in _FROM_IMPORT.findall(text):
        for name, alias in _IMPORTED_NAME.findall(re.sub(r"#.*", "", names)):
            yield alias or name, f"{module}.{name}"


def _passes_varying_keyword(text: str, use: re.Match[str], dotted: str) -> bool:
    if not use[2]:  # it may be called as a base class or through `partial`
        return any(_has_keyword(text, keyword) for keyword in keyword_ranges(dotted))
    keywords = keyword_ranges(dotted)
    return bool(keywords) and any(_has_keyword(_arguments(text, use.end()), keyword) for keyword in keywords)


def _has_keyword(text: str, keyword: str) -> bool:
    return re.search(rf"{keyword}(?<![\w.]{keyword}) *=", text) is not None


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
