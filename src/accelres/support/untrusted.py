"""Make text from an index or a file safe to show and to store."""

import re

# A `${VAR}` reference is not itself a secret, and installers expand it from a lock.
_USERINFO = r"(?<=://)(?!git@|(?:[\w.-]*:)?\$\{\w+\}(?::\$\{\w+\})?@)[^/\s]*@"
_CONTROL = r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]"


def without_credentials(text: str) -> str:
    """Remove the user and password from every URL in the text."""
    return re.sub(_USERINFO, "", text) if "@" in text else text


def printable(text: str) -> str:
    """Remove credentials, and escape anything that could steer a terminal."""
    text = without_credentials(text)
    return text if text.replace("\n", "").isprintable() else re.sub(_CONTROL, lambda match: ascii(match[0])[1:-1], text)


def one_line(text: str) -> str:
    return " ".join(printable(text).split())
