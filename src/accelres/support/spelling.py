"""What a misspelt word probably meant."""

from collections.abc import Iterable

_LONGEST_WORD = 100


def nearest(word: str, known: Iterable[str]) -> str | None:
    from difflib import get_close_matches

    return next(iter(get_close_matches(word[:_LONGEST_WORD], list(known), n=1)), None)


def suggestion(word: str, known: Iterable[str], otherwise: str) -> str:
    close = nearest(word, known)
    return f"did you mean {close}?" if close else otherwise
