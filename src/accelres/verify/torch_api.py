"""The names that torch's compiled core makes, which no Python source shows."""

from __future__ import annotations

import re

from packaging.version import Version

from accelres.verify.distribution import Distribution

_CORE_STUBS = ("torch/_C/__init__.pyi", "torch/_C/_VariableFunctions.pyi")
_SIZED_DTYPE = re.compile(r"torch\.(u?int\d+|float[468]_\w+|bits\d\w*)")


class TorchVersion(str):
    """`torch.__version__`, a string that compares as a version."""


def has(torch: Distribution, dotted: str) -> bool | None:
    """By the API history, and for a release or a name that it lacks, by the wheel's own stubs and headers."""
    from accelres.knowledge.api_history import api_history

    history = api_history("torch")
    public = Version(Version(torch.version).public)
    release = next((each for each in history.releases if Version(each) == public), None)
    having = history.available(dotted) if release else None
    if having is not None:
        return release in having
    if dotted.count(".") > 1 or not all(stub in torch.paths for stub in _CORE_STUBS):
        return None
    declared = torch.remember("core names", lambda: _matches(torch, list(_CORE_STUBS), rb"(?m)^(?:def |class )?(\w+)"))
    if dotted.removeprefix("torch.") in declared:
        return True
    # The stubs leave out the narrowest dtypes, but one header lists every dtype there is.
    dtype = _SIZED_DTYPE.fullmatch(dotted)
    if not dtype:
        return None
    headers = [path for path in torch.paths if path.endswith("/core/ScalarType.h")]
    listed = torch.remember("dtypes", lambda: _matches(torch, headers, rb", (\w+)\) +/\* \d+ \*/"))
    return dtype[1] in map(str.lower, listed) if listed else None


def _matches(torch: Distribution, paths: list[str], pattern: bytes) -> set[str]:
    return {word.decode() for text in torch.read(paths).values() for word in re.findall(pattern, text)}
