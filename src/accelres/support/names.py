"""Names of packages, modules and options, and what a misspelt one probably meant."""

import re
from collections.abc import Iterable, Iterator, Sequence
from difflib import get_close_matches
from functools import lru_cache

from packaging.utils import canonicalize_name

NAME = r"[A-Za-z0-9](?:[A-Za-z0-9._-]*[A-Za-z0-9])?"


@lru_cache(maxsize=8192)
def normalise(name: str) -> str:
    """Return a package's canonical name. It is cached, since a solve meets the same names thousands of times."""
    return canonicalize_name(name)


def is_name(text: str) -> bool:
    return re.fullmatch(NAME, text) is not None


def split_extras(text: str) -> tuple[str, ...]:
    return tuple(sorted({normalise(extra.strip()) for extra in text.split(",") if extra.strip()}))


def names(written: tuple[str, ...]) -> tuple[str, ...]:
    """Normalise the package names given to an option, each value of which may be a list with commas."""
    words = (word.strip() for text in written for word in text.split(","))
    return tuple(word if word == ":all:" else normalise(word) for word in words if word)


ON = "1", "true", "yes", "on"


def is_on(value: str | None) -> bool:
    return str(value).lower() in ON


def variable_for(tool: str, option: str) -> str:
    return f"{tool}_{option}".upper().replace("-", "_")


_LONGEST_WORD = 100


def nearest(word: str, known: Iterable[str]) -> str | None:
    return next(iter(get_close_matches(word[:_LONGEST_WORD], list(known), n=1)), None)


def suggestion(word: str, known: Iterable[str], otherwise: str) -> str:
    close = nearest(word, known)
    return f"did you mean {close}?" if close else otherwise


def some_of(items: Sequence[str], most: int = 6) -> str:
    return ", ".join(items[:most]) + (f" and {len(items) - most} more" if len(items) > most else "")


def size_in_words(size: int) -> str:
    unit, scale = next((pair for pair in (("GB", 1e9), ("MB", 1e6)) if size >= pair[1]), ("kB", 1e3))
    return f"{size / scale:.1f} {unit}"


def with_parents(module: str) -> Iterator[str]:
    """Yield `a.b.c`, `a.b` and `a`."""
    while module:
        yield module
        module = module.rpartition(".")[0]
