"""Check installs for another folder or platform, which the installer carries out by itself."""

from collections.abc import Mapping
from pathlib import Path

from accelres.environment.packages import installed_torch
from accelres.install.guard.record import HeldTorch
from accelres.install.installer import Tool
from accelres.install.wrapper.command import interpreter_for
from accelres.model.errors import HostError, InputError, RefusalError


def torch_at_risk(tool: Tool, python: str | None, options: Mapping[str, str], *, system: bool) -> str | None:
    """Refuse options that lead back into an environment with torch, and return the pin that pip needs, if any.

    With `--prefix` or `--root`, pip uninstalls the environment's copy of a package that it installs elsewhere.
    """
    try:
        interpreter = interpreter_for(tool, python, system=system)
    except (HostError, InputError):
        return None
    torch = installed_torch(interpreter)
    if torch is None:
        return None
    target = options.get("--target") or options.get("-t")
    prefix = Path(options.get("--prefix") or interpreter.prefix).resolve()
    if root := options.get("--root"):
        prefix = Path(root, *prefix.parts[1:]).resolve()
    sites = [site.resolve() for site in interpreter.site_packages]
    is_here = Path(target).resolve() in sites if target else prefix == interpreter.prefix.resolve()
    if is_here:
        message = f"with {' and '.join(options)}, {tool} would write to {interpreter.prefix} and could replace torch"
        raise RefusalError(message, "drop that option, or install into another folder with --target")
    return HeldTorch(torch.version, torch.backend).pin if tool == "pip" and not target else None
