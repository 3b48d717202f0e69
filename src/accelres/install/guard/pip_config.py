"""The guard's entries in the environment's own pip configuration."""

import re
from collections.abc import Mapping, Sequence

from accelres.edit.files import with_final_newline
from accelres.environment.state import is_guard_file

KEYS = ("constraint", "build-constraint")
# `[install]` here outranks every other file, which `[global]` does not.
_SECTION = re.compile(r"(?ms)^\[install\][^\n]*\n(.*?)(?=^\[|\Z)")


def add_entries(text: str, entries: Mapping[str, Sequence[str]]) -> str:
    """Make each key list these files, after any that it has."""
    text = with_final_newline(text)
    if not _SECTION.search(text):
        text += "[install]\n"
    for key, files in entries.items():
        section = _SECTION.search(text)
        assert section is not None
        setting = _setting(key).search(text, *section.span(1))
        first = re.search(r"(?m)^([ \t]*)[^\s#;]", section[1])
        indent = first[1] if first else ""
        present = setting["value"].split() if setting else []
        lines = "".join(f"{indent}    {file}\n" for file in files if file not in present)
        position = setting.end() if setting else section.start(1)
        text = text[:position] + (lines if setting else f"{indent}{key} =\n{lines}") + text[position:]
    return text


def remove_entries(text: str, entries: Mapping[str, Sequence[str]]) -> str:
    if not any(map(is_guard_file, text.split())):
        return text
    for key in KEYS:

        def without_ours(setting: re.Match[str], added: Sequence[str] = entries.get(key, ())) -> str:
            if not any(map(is_guard_file, setting["value"].split())):
                return setting[0]
            value = re.sub(
                r"\s*(\S+)",
                lambda word: "" if is_guard_file(word[1]) or word[1] in added else word[0],
                setting["value"],
            )
            return setting["head"] + value if value.strip() else ""

        text = _setting(key).sub(without_ours, with_final_newline(text))
    return "" if text.strip() == "[install]" else text


def own_setting(text: str, key: str) -> list[str] | None:
    """Return what `[install]` lists under the key, or None if it lacks the key."""
    section = _SECTION.search(with_final_newline(text))
    setting = _setting(key).search(section[1]) if section else None
    return setting["value"].split() if setting else None


def _setting(key: str) -> re.Pattern[str]:
    """Match a key with its continuation lines, which are those indented deeper."""
    name = key.replace("-", "[-_]")
    continuation = r"(?:(?:[ \t]*(?:[#;].*)?\n)*(?P=indent)[ \t]+[^\s#;].*\n)*"
    return re.compile(rf"(?mi)^(?P<head>(?P<indent>[ \t]*)(?:--)?{name}[ \t]*[=:])(?P<value>.*\n{continuation})")
