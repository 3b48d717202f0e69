"""Word a mistake on the command line as one error, with what was probably meant."""

import re
from collections.abc import Iterable

from accelres.model.errors import InputError
from accelres.support.names import nearest, suggestion

_WORK_OF_UV = ("build", "publish", "tool", "init", "venv", "python", "version")


def usage_error(message: str, program: str, flags: Iterable[str]) -> InputError:
    """Turn a message of argparse into an error. `flags` are those that the program takes."""
    message, see_help = _masked(message), f"see `{program} --help`"
    if wrong := re.fullmatch(r"argument (\S+): invalid choice: '(.*)' \(choose from (.*)\)", message, re.DOTALL):
        name, word, choices = wrong[1], wrong[2], re.findall(r"[\w-]+", wrong[3])
        if name != "COMMAND":
            hint = suggestion(word, choices, f"use one of {', '.join(choices)}")
            return InputError(f"{word!r} is not a valid {name} for `{program}`", hint)
        hint = f"that is uv's work: run `uv {word}`" if word in _WORK_OF_UV else suggestion(word, choices, see_help)
        return InputError(f"there is no command {word!r}", hint)
    if wrong := re.match(r"unrecognized arguments:(?: \S+)*? (--?[^\s=]+)", message):
        # The dashes are left out of the comparison, since they would make any two flags look alike.
        by_word = {flag.lstrip("-"): flag for flag in flags if flag.startswith("--")}
        close = nearest(wrong[1].lstrip("-"), by_word)
        hint = f"did you mean {by_word[close]}?" if close else see_help
        return InputError(f"`{program}` has no option {wrong[1]}", hint)
    return InputError(message, see_help)


def _masked(message: str) -> str:
    """Hide secrets, since argparse quotes the words that it cannot use."""
    message = re.sub(r"""(?<=://)\S*@|(?<![^\s='"])[^\s='":/]*:(?!//)\S*@""", "****@", message)
    return re.sub(r"(?i)([-?&][\w-]*(?:passw|token|secret|key\b|auth)[\w-]*[= ])[^\s-]\S*", r"\1****", message)
