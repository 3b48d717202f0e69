"""Describe a test for the lock, which is committed, without the secrets that its command or its errors may hold."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from accelres.model.trial import Trial
from accelres.support.untrusted import without_credentials

_HIDDEN = "..."
_WORD = re.compile(r"""(?:"(?:\\.|[^"\\])*"|'[^']*'|\\.|[^\s;&|])+|[;&|]+""", re.DOTALL)
_SECRET_NAME = r"(?i:token|secret|passw|pwd.|key|auth|bearer|credential)"
_SHORTEST_SECRET = 6


def recorded(trial: Trial, root: Path) -> str:
    """Describe the test by its programs, its options and the project's files. Any other word may be a secret."""
    words: list[str] = []
    for word in _harmless_words(trial.command or "", root):
        if not (word == _HIDDEN and words[-1:] == [word]):
            words.append(word)
    return str(trial._replace(command=" ".join(words)))


def _harmless_words(command: str, root: Path) -> Iterator[str]:
    is_program, previous = True, ""
    for word in _WORD.findall(command):
        is_plain = re.fullmatch(r"[\w./\\:-]+", word) and "://" not in word
        if named := re.match(r"(?:[A-Z_][A-Z0-9_]*|--[a-z][a-z_-]*|[a-z_]+)=", word):
            yield named[0] + _HIDDEN
        elif word[0] in ";&|":
            is_program = True
            yield word
        elif is_program:
            is_program = False
            yield (Path(word).name if Path(word).is_absolute() else word) if is_plain else _HIDDEN
        else:
            is_option = re.fullmatch(r"-[A-Za-z]{1,3}|--[a-z][a-z_-]*", word)
            is_file = (
                is_plain and not Path(word).is_absolute() and any(os.path.lexists(at / word) for at in (Path(), root))
            )
            yield word if is_option or is_file or (is_plain and previous == "-m") else _HIDDEN
        previous = word


def without_secrets(text: str, trial: Trial) -> str:
    """Remove logins, the queries of URLs, and each value that the command or a variable gives a secret's name."""
    typed = re.findall(rf"""{_SECRET_NAME}[\w-]*(?=[\s=:"']+([^\s"';&|]+))""", trial.command or "")
    inherited = (value for name, value in os.environ.items() if re.search(_SECRET_NAME, name))
    for secret in sorted({*typed, *inherited}, key=len, reverse=True):
        if len(secret) >= _SHORTEST_SECRET:
            text = text.replace(secret, _HIDDEN)
    return re.sub(r"(://[^\s?]+)\?[^\s'\")]+", r"\1", without_credentials(text))
