"""Find out which names compiled code makes, since no Python source shows them."""

import re

from packaging.version import Version

from accelres.knowledge.database import Knowledge
from accelres.knowledge.vocabulary import TORCH
from accelres.verify.files.distribution import Distribution
from accelres.verify.imports.values import Module
from accelres.verify.native.symbols import words_in

MAX_SEARCHED_BYTES = 32 * 2**20
_DECLARED = re.compile(r"(?m)^(?:(?:async )?def |class )(\w+)|^(\w+) *[:=]")
_CORE_STUBS = ("torch/_C/__init__.pyi", "torch/_C/_VariableFunctions.pyi")
_SIZED_DTYPE = re.compile(r"torch\.(u?int\d+|float[468]_\w+|bits\d\w*)")
_TENSOR_TYPE = re.compile(r"torch\.(cuda|sparse|cuda\.sparse)\.\w+Tensor")
"""torch's core sets these on their modules as it starts, so no source or stub has them."""


def extension_has(module: Module, name: str) -> bool | None:
    """Tell whether an extension has the name, or return None if that cannot be told.

    Stubs are often incomplete, so a name counts as absent only if the binary does not contain it either.
    """
    owner = module.owner
    assert owner is not None
    stem = re.sub(r"\.[^/]*$", "", module.path)
    stub = next((path for path in (f"{stem}.pyi", f"{stem}/__init__.pyi") if path in owner.paths), None)
    if stub is None:
        return None
    source = owner.outline(stub).source
    if re.search(rf"\b{re.escape(name)}\b", source):
        return True
    if "__getattr__" in source or "import *" in source or owner.paths[module.path] > MAX_SEARCHED_BYTES:
        return None
    functions = {function for function, _ in _DECLARED.findall(source) if function and not function.startswith("_")}
    spelled = owner.remember(
        f"spells {module.path} {name}", lambda: words_in(owner.stream(module.path), {name, *functions})
    )
    # A binary that lacks even its declared names is compressed, or only loads another library.
    return False if functions and set(spelled) == functions else None


def numpy_lacks(module: Module, name: str) -> bool:
    """Tell whether NumPy surely lacks the name. It makes some in a loop, but from 2.0 its stub declares them all."""
    owner, stub = module.owner, "numpy/__init__.pyi"
    if module.name != "numpy" or not owner or Version(owner.version).major < 2 or stub not in owner.paths:
        return False
    return not name.startswith("_") and not re.search(rf"\b{re.escape(name)}\b", owner.outline(stub).source)


def torch_has(torch: Distribution, dotted: str, knowledge: Knowledge) -> bool | None:
    """Tell whether torch has the name, from the API history or else from the wheel's stubs and headers."""
    history = knowledge.api(TORCH)
    public = Version(Version(torch.version).public)
    release = next((each for each in history.releases if Version(each) == public), None)
    having = history.available(dotted) if release else None
    if having is not None:
        return release in having
    if _TENSOR_TYPE.fullmatch(dotted):
        return True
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
