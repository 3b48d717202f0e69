"""The names of a compiled module, as far as its stub and its bytes show them."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable

from accelres.verify.values import Module

MAX_SEARCHED_BYTES = 32 * 2**20
_DECLARED = re.compile(r"(?m)^(?:(?:async )?def |class )(\w+)|^(\w+) *[:=]")


def compiled_module_has(module: Module, name: str) -> bool | None:
    """Stubs are often incomplete, so a name is absent only if the binary does not spell it either."""
    owner = module.owner
    assert owner is not None
    stem = re.sub(r"\.[^/]*$", "", module.path)
    stub = next((path for path in (f"{stem}.pyi", f"{stem}/__init__.pyi") if path in owner.paths), None)
    if stub is None:
        return None
    source = owner.outline(stub).source
    if re.search(rf"\b{re.escape(name)}\b", source):
        return True
    if "__getattr__" in source or "import *" in source or owner.paths[module.path][1] > MAX_SEARCHED_BYTES:
        return None
    functions = {function for function, _ in _DECLARED.findall(source) if function and not function.startswith("_")}
    spelled = owner.remember(
        f"spells {module.path} {name}", lambda: words_in(owner.stream(module.path), {name, *functions})
    )
    # A binary that does not spell its declared names is compressed, or a front for another library.
    return False if functions and set(spelled) == functions else None


def words_in(chunks: Iterable[bytes], words: Collection[str]) -> list[str]:
    wanted = {word.encode() for word in words}
    overlap = max(map(len, wanted))
    tail = b""
    for chunk in chunks:
        window = tail + chunk
        wanted = {word for word in wanted if word not in window}
        if not wanted:
            break
        tail = window[-overlap:]
    return sorted(word for word in words if word.encode() not in wanted)
