"""Run by `check_api.py` inside the environment under test: answer its questions by importing the real thing."""

from __future__ import annotations

import contextlib
import functools
import importlib
import importlib.util
import inspect
import io
import json
import sys
import warnings
from pathlib import Path
from typing import Any

MISSING = object()
UNTESTABLE = object()
# Importing these starts a program or a test session.
NEVER_IMPORTED = ("__main__", "testing._internal", ".examples", "benchmarks.")


@functools.cache
def resolve(dotted: str) -> tuple[object, ...]:
    """Everything the name can mean: an attribute, a submodule, or both."""
    owner, _, name = dotted.rpartition(".")
    owners = resolve(owner) if owner else ()
    found = []
    if not owner or any(inspect.ismodule(each) for each in owners):
        found.append(import_module(dotted))
    for each in owners:
        try:
            found.append(UNTESTABLE if each is UNTESTABLE else attribute(each, name))
        except Exception:
            found.append(UNTESTABLE)
    return tuple(each for each in found if each is not MISSING)


def attribute(owner: object, name: str) -> object:
    found = getattr(owner, name, MISSING)
    # A descriptor may answer for instances only, as `ScriptModule.forward` does.
    return inspect.getattr_static(owner, name, MISSING) if found is MISSING and inspect.isclass(owner) else found


def import_module(dotted: str) -> object:
    try:
        if dotted not in sys.modules and importlib.util.find_spec(dotted) is None:
            return MISSING
    except (ImportError, AttributeError, ValueError):
        return MISSING
    try:
        return UNTESTABLE if any(part in dotted for part in NEVER_IMPORTED) else importlib.import_module(dotted)
    except (Exception, SystemExit):  # it needs a package or a device that is not here
        return UNTESTABLE


def takes(callee: Any, keyword: str) -> bool | None:
    try:
        function = callee.__init__ if inspect.isclass(callee) else callee
        parameters = inspect.signature(function).parameters
    except (TypeError, ValueError):
        return None
    by_name = (inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY)
    if keyword in parameters and parameters[keyword].kind in by_name:
        return True
    return None if any(each.kind is each.VAR_KEYWORD for each in parameters.values()) else False


def answer(dotted: str, keyword: str | None) -> bool | None:
    meanings = resolve(dotted)
    if keyword is None:
        answers = [None if each is UNTESTABLE else True for each in meanings]
    else:
        answers = [takes(each, keyword) for each in meanings if not inspect.ismodule(each)]
    return any(answers) or (None if None in answers else False)


def public_names(package: str) -> list[str]:
    """What the public modules export, and the attributes that their classes define."""
    names = []
    for path, module in sorted(sys.modules.items()):
        if path.partition(".")[0] != package or "._" in path:
            continue
        exported = vars(module).get("__all__")
        for name, value in list(vars(module).items()):
            home = getattr(value, "__name__" if inspect.ismodule(value) else "__module__", None)
            is_own = str(home).startswith(package if hasattr(module, "__path__") else path)
            if name.startswith("_") or not (name in exported if exported else is_own):
                continue
            names.append(f"{path}.{name}")
            # The legacy types, such as FloatTensor, each hold a copy of Tensor's methods.
            if inspect.isclass(value) and home == path and type(value).__name__ != "tensortype":
                attributes = dir(value) if name == "Tensor" else vars(value)
                names += [f"{path}.{name}.{attribute}" for attribute in attributes if not attribute.startswith("_")]
    return names


def main(package: str, exchange: Path) -> None:
    warnings.simplefilter("ignore")
    report = None
    if importlib.util.find_spec(package):
        version = importlib.import_module(package).__version__
        with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
            answers = [answer(*question) for question in json.loads(exchange.read_text())]
            release = ".".join(version.split(".")[:3]).partition("+")[0].partition("a")[0]
            report = {"version": release, "answers": answers, "public": public_names(package)}
    exchange.write_text(json.dumps(report))


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
