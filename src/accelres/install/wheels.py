"""Read what a wheel will put into an environment."""

import re
import zipfile
from pathlib import Path
from typing import NamedTuple

from accelres.environment.interpreter import Interpreter
from accelres.model.errors import BadMetadataError

_SCRIPT_SECTION = re.compile(r"(?ms)^\[(?:console|gui)_scripts\](.*?)(?=^\[|\Z)")


class WheelContents(NamedTuple):
    files: tuple[Path, ...] = ()
    size: int = 0
    """The unpacked size is in bytes."""


def read_wheel(wheel: Path, interpreter: Interpreter) -> WheelContents:
    site = interpreter.site_packages[0]
    schemes = {"purelib": site, "platlib": site, "scripts": interpreter.scripts, "data": interpreter.prefix}
    try:
        with zipfile.ZipFile(wheel) as archive:
            members = [member for member in archive.infolist() if not member.is_dir()]
            listings = (each for each in members if re.fullmatch(r"[^/]+\.dist-info/entry_points\.txt", each.filename))
            entry_points = "".join(archive.read(each).decode(errors="replace") for each in listings)
    except zipfile.BadZipFile as error:
        raise BadMetadataError(f"{wheel.name} is not a wheel: {error}", "tell its publisher") from None
    files = []
    for member in members:
        data = re.fullmatch(r"[^/]+\.data/(\w+)/(.*)", member.filename)
        if data is None or data[1] in schemes:
            files.append(schemes[data[1]] / data[2] if data else site / member.filename)
    suffix = ".exe" * (interpreter.platform.system == "windows")
    for section in _SCRIPT_SECTION.findall(entry_points):
        files += (interpreter.scripts / (name + suffix) for name in re.findall(r"(?m)^\s*([\w.-]+)\s*=", section))
    return WheelContents(tuple(files), sum(member.file_size for member in members))
