"""The guard's lines in activation scripts.

uv reads constraints from variables only. pip's variables outrank all of its files, so they are extended only when
the user has set them or has turned those files off. Addresses are percent-encoded, so no shell can read one as a
command.
"""

import re
from collections.abc import Mapping
from typing import NamedTuple

from accelres.edit.files import with_final_newline

BEGIN, END = "# >>> accelres guard >>>", "# <<< accelres guard <<<"
_BLOCK = re.compile(rf"(?ms)^{BEGIN}\n.*?^{END}(?:\n|\Z)")
_SIGNATURE = "# SIG # Begin signature block"


class Shell(NamedTuple):
    """A shell's code for one variable. `{old}` saves its earlier value after a `=`, so that an empty one counts too."""

    deactivate: str
    """Matches the line that opens the function."""
    extend: str
    if_set: str
    restore: str


SH = Shell(
    r"(?m)^deactivate *\(\) *\{.*\n",
    """{old}="=${{{name}:-}}"; export {name}="${{{name}:+${name} }}"'{url}'""",
    'if [ -n "${{{name}:-}}" ] || [ "${{PIP_CONFIG_FILE:-}}" = /dev/null ]; then {extend}; fi',
    'case "${{{old}:-}}" in "=") unset {name} ;; "="*) export {name}="${{{old}#=}}" ;; esac; unset {old}',
)
FISH = Shell(
    r"(?m)^function deactivate\b.*\n",
    """set -g {old} "=${name}"; set -gx {name} (string trim -- "${name} "'{url}')""",
    'if test -n "${name}"; or test "$PIP_CONFIG_FILE" = /dev/null; {extend}; end',
    'if test "${old}" = "="; set -e {name}; else if set -q {old}; set -gx {name} (string sub -s 2 -- ${old}); end; '
    "set -e {old}",
)
POWERSHELL = Shell(
    r"(?mi)^function global:deactivate\b.*\{\n",
    """$env:{old} = "=$env:{name}"; $env:{name} = ("$env:{name} " + '{url}').Trim()""",
    "if ($env:{name} -or $env:PIP_CONFIG_FILE -in '/dev/null', 'nul') {{ {extend} }}",
    "if ($env:{old}) {{ $env:{name} = $env:{old}.Substring(1); Remove-Item env:{old}; "
    "if (-not $env:{name}) {{ Remove-Item env:{name} -ErrorAction Ignore }} }}",
)
VENV_SCRIPTS = {"activate": SH, "activate.fish": FISH, "activate.ps1": POWERSHELL}
CONDA_SUFFIXES = {".sh": SH, ".fish": FISH, ".ps1": POWERSHELL}


def activation(shell: Shell, variables: Mapping[str, str]) -> str:
    """Return the block that extends the variables. It restores them first, so that activating twice is harmless."""
    lines = []
    for name, url in variables.items():
        if not re.fullmatch(r"file://[\w./%:~-]*", url, re.ASCII):
            raise ValueError(f"{url!r} is not a percent-encoded file address")
        extend = shell.extend.format(name=name, old=_old(name), url=url)
        lines.append(shell.if_set.format(name=name, extend=extend) if name.startswith("PIP_") else extend)
    return _block([*_restoring(shell, variables), *lines])


def deactivation(shell: Shell, variables: Mapping[str, str]) -> str:
    return _block(_restoring(shell, variables))


def add_blocks(text: str, shell: Shell, variables: Mapping[str, str]) -> str:
    """Add the guard's blocks to a script. One with no known `deactivate` is left alone: nothing would undo them."""
    opening = re.search(shell.deactivate, text)
    if not opening:
        return text
    rest, mark, signature = text[opening.end() :].partition(_SIGNATURE)
    head = text[: opening.end()] + deactivation(shell, variables)
    return head + with_final_newline(rest) + activation(shell, variables) + mark + signature


def remove_blocks(text: str) -> str:
    return _BLOCK.sub("", text)


def _restoring(shell: Shell, variables: Mapping[str, str]) -> list[str]:
    return [shell.restore.format(name=name, old=_old(name)) for name in variables]


def _old(name: str) -> str:
    return f"_ACCELRES_OLD_{name}"


def _block(lines: list[str]) -> str:
    return "".join(f"{line}\n" for line in (BEGIN, *lines, END))
