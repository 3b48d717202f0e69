"""Lines that people put in a requirements file by mistake, each with its correction."""

from __future__ import annotations

import re

from accelres.model.errors import InputError
from accelres.model.finding import Place
from accelres.support.names import NAME, normalise
from accelres.support.untrusted import without_credentials

_SHOWN = 120
_HEAD = rf"({NAME}(?:\[[\w,. -]*\])?)"
_VERSION = r"(v?\d[\w.+*!]*)"

# A pattern for the whole line, what the line is, and the correction, which may use the pattern's groups.
_MISTAKES = (
    (r"(?:<{7}|={7}|>{7}|\|{7})(?: .*)?", "is a merge marker", "keep one side and delete the merge markers"),
    (
        r"(?:.*[\s!%$>/\\])?pip[\d.]*(?:\.exe)? install +(.*)",
        "is a command, not a requirement",
        "leave out `pip install`, and give each package and option a line of its own: \\1",
    ),
    (
        r"[!%$]? ?(?:conda|mamba|micromamba|apt|apt-get|uv|poetry) (?:install|add|create) .*",
        "is a command, not a requirement",
        "list only the packages, one a line",
    ),
    (r"git clone (\S+)", "is a command, not a requirement", "write git+\\1"),
    (r"(?:[-*\u2022]|\d+\.) (\w.*)", "is an item of a list", "write \\1"),
    (r"(.*?)[\u2013\u2014]-?([a-z]{2}.*)", "has a typographic dash", "write \\1--\\2"),
    (r"(.+?) //(.*)", "has a comment that does not start with #", "write \\1  #\\2"),
    (r"(\w\S*) (--?[a-z].*)", "has an option, which only a requirements file can hold", "write \\1"),
    (
        r"package +version\b.*|-{3,}(?: +-+)+",
        "is the heading of `pip list` output",
        "write each package as name==version; `pip list --format=freeze` prints that",
    ),
    (
        r"\[[\w.-]+\]|dependencies ?[=:].*|(?:name|channels): ?.*",
        "belongs in a pyproject.toml or an environment.yml",
        "give the file its usual name, by which it is recognised",
    ),
    (r"[\"'\u201c\u2018](.*?)[\"'\u201d\u2019],?|(.*),", "has quotes or a comma around it", "write \\1\\2"),
    (rf"{_HEAD} ?= ?{_VERSION}(?:=\S+)?", "has a single `=`, as conda writes it", "write \\1==\\2"),
    (rf"{_HEAD} ?= ?[\"']{_VERSION}[\"']", "is written as in TOML", "write \\1==\\2"),
    (r"```\w*", "is a Markdown fence", "delete it"),
    (r"_[\w.-]+[= ].*|@explicit", "is a line of `conda list`", "lock the output of `conda env export` instead"),
    (rf"{_HEAD} ?=([<>~!]) ?{_VERSION}", "has its operator the wrong way round", "write \\1\\2=\\3"),
    (rf"{_HEAD} ?\u2265 ?{_VERSION}", "has a typographic operator", "write \\1>=\\2"),
    (rf"{_HEAD} ?[\^~] ?{_VERSION}", "uses Poetry's notation", "write \\1>=\\2, with an upper limit if you want one"),
    (rf"{_HEAD} ?[<>~]=? ?(\d[\w.]*\+[\w.]+)", "has a local label, which only `==` can take", "write \\1==\\2"),
    (rf"{_HEAD} ?([<>]=?) ?([\d.]+)\.\*", "has a `.*`, which only `==` and `!=` can take", "write \\1\\2\\3"),
    (rf"{_HEAD} ?== ?(?:latest|\*)?", "gives no version", "write \\1, or \\1==VERSION"),
    (rf"{_HEAD} {_VERSION}(?: [^<>=]*)?", "has no operator, like a line of `pip list`", "write \\1==\\2"),
    (rf"{_HEAD} ?([<>]=?[\d.]+) ?([<>!]=?[\d.]+)", "has no comma between its limits", "write \\1\\2,\\3"),
    (r"([^#/:]*)#(.*)", "has a comment with no space before it", "write \\1  #\\2"),
    (rf"{_HEAD}(?:[<>=!~]=[\w.+*]+)?,? [A-Za-z][^;]*", "has more than one package", "give each a line of its own"),
)
_WRONG_NAMES = {
    "pytorch": ("`pytorch` is conda's name; the package of that name fails on installation", "write torch{}"),
    **dict.fromkeys(
        ("pytorch-cuda", "cudatoolkit", "cpuonly"),
        ("this is conda's way to choose a torch build", "delete the line: --gpu or --torch-backend chooses it"),
    ),
    "python": ("Python is not a package", "delete the line, and pass --python-version or set requires-python"),
}


def invalid_line(line: str, reason: str, place: Place) -> InputError:
    """The error for a line that does not parse: a known mistake, or else the parser's `reason`."""
    if "marker is malformed" in reason:
        fix = 'put values in plain quotes, as in ; python_version >= "3.10"'
    else:
        fix = "correct it" if "URL" in reason else "write a name and a range, such as torch>=2.4"
    return known_mistake(line, place) or InputError(f"`{_shortened(line)}` is not a requirement: {reason}", fix, place)


def known_mistake(line: str, place: Place) -> InputError | None:
    words = " ".join(line.split())[:1000]
    for pattern, what, correction in _MISTAKES:
        if match := re.fullmatch(pattern, words, re.IGNORECASE):
            fix = match.expand(correction)
            # The correction must not lead to the next error.
            written = re.fullmatch(rf"write ({NAME})(.*)", fix)
            if written and (wrong := _WRONG_NAMES.get(normalise(written[1]))):
                fix = wrong[1].format(written[2])
            return InputError(f"`{_shortened(words)}` {what}", fix, place)
    return None


def reject_wrong_name(name: str, specifier: str, place: Place) -> None:
    if name in _WRONG_NAMES:
        cause, fix = _WRONG_NAMES[name]
        raise InputError(cause, fix.format(specifier), place)


def _shortened(line: str) -> str:
    # Cutting first could leave a password without the `@` by which it is recognised.
    line = without_credentials(line)
    return line if len(line) <= _SHOWN else f"{line[:_SHOWN]}..."
