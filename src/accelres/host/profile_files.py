"""Read and write the files that describe another machine: a saved profile, or tool output pasted from there."""

import re
from pathlib import Path
from typing import Any, NamedTuple

from accelres.host.detection import without_spare_graphics
from accelres.host.pasted import read_pasted
from accelres.host.probes.nvidia import cuda_limit, forward_compatibility, jetpack_shown
from accelres.host.profile import (
    OPTION_VENDORS,
    VENDOR_NAMES,
    VERSION_FIELDS,
    Profile,
    checked_version,
    named_gpus,
    one_fleet,
)
from accelres.host.reading import Reading
from accelres.knowledge.gpus import gpu_named, is_jetson
from accelres.model.errors import InputError
from accelres.model.finding import Place
from accelres.model.target import Gpu, Platform, Target
from accelres.support.files import write_atomically
from accelres.support.text import parse_toml, read_text, reject_merge_markers

PROFILE_VERSION = 1

_SAVED_KEY = r"(?mi)^[ \t]*(?:(?:profile[-_]version|gpus?|driver|platform)[ \t]*=|\[\[gpus)"


def render_profile(target: Target) -> str:
    import tomlkit

    heading = "# A target for accelres. Use it with: accelres lock --profile FILE\n"
    return heading + tomlkit.dumps({"profile-version": PROFILE_VERSION, **target.to_dict()})


def save_profile(target: Target, file: str) -> None:
    """Save a profile, replacing only an earlier one. Other commands take the lock as `-o`, so slips are easy."""

    path = Path(file)
    earlier = read_text(path.absolute()).strip() if path.is_file() else ""
    if earlier and (path.name == "pyproject.toml" or not re.search(_SAVED_KEY, earlier)):
        raise InputError(f"{file} exists and is not a saved profile", "delete it, or name another file with -o")
    write_atomically(path, render_profile(target).encode())


def read_profile(file: str) -> Profile:
    text = read_text(file)
    reject_merge_markers(text, file)
    if re.search(_SAVED_KEY, text):
        return _SavedProfile(text, file).read()
    return profile_from_output(text, file)


def profile_from_output(text: str, file: str) -> Profile:
    reading = read_pasted(text)
    if reading.error and not reading.vendor:
        message = f"this is nvidia-smi failing ({reading.error}), which describes no machine"
        raise InputError(message, "paste its output from a working node, or name the GPU with --gpu", file)
    if reading == Reading():
        hint = "give a file from `accelres detect -o FILE`, or the output of nvidia-smi, rocminfo or collect_env"
        raise InputError("this is neither a saved profile nor the output of a hardware tool", hint, file)
    gpus = without_spare_graphics(reading.gpus())
    is_nvidia = reading.vendor == "nvidia" and not reading.jetson and not any(map(is_jetson, gpus))
    platform = None
    if reading.os:
        version = reading.glibc or ".".join((reading.os_version or "").split(".")[:2])
        machine = {"arm64": "aarch64", None: "x86_64"}.get(reading.arch) or str(reading.arch)
        platform = Platform(Platform.parse(reading.os).system, machine, version)
    return Profile(
        # Only collect_env, which names the Python, is complete enough to show that there is no GPU.
        gpus=one_fleet(gpus, file) if gpus or (reading.python and not reading.vendor) else None,
        driver=reading.driver if is_nvidia else None,
        cuda_compat=forward_compatibility(reading) if is_nvidia else None,
        driver_cuda=cuda_limit(reading) if is_nvidia else None,
        rocm=reading.toolkit_rocm,
        cuda_toolkit=reading.toolkit_cuda,
        jetpack=jetpack_shown(reading) if reading.vendor == "nvidia" and not is_nvidia else None,
        python=reading.python,
        platform=platform,
        pasted=True,
    )


class _SavedProfile(NamedTuple):
    text: str
    file: str

    def read(self) -> Profile:
        data = parse_toml(self.text, self.file)
        fields: dict[str, Any] = {}
        for key, value in data.items():
            try:
                fields |= self._field(key.lower().replace("-", "_"), value)
            except InputError as error:
                raise InputError(f"{key}: {error.message}", error.hint, self._place(key)) from None
        for gpu in fields.get("gpus", ())[:1]:
            for field in ("driver", "rocm"):
                if field in fields and gpu.vendor not in OPTION_VENDORS[field]:
                    raise InputError(
                        f"{field} does not describe {gpu}", "delete it, or change the GPU", self._place(field)
                    )
        return Profile(**fields)

    def _field(self, name: str, value: object) -> dict[str, Any]:
        if name == "profile_version":
            if str(value) != str(PROFILE_VERSION):
                raise InputError(f"this accelres reads version {PROFILE_VERSION}, not {value!r}", "upgrade accelres")
            return {}
        if name in ("gpus", "gpu"):
            entries = value if isinstance(value, list) else [value]
            return {"gpus": one_fleet((gpu for entry in entries for gpu in _saved_gpus(entry)), None)}
        if name == "platform":
            return {name: Platform.parse(str(value))}
        if name in (*VERSION_FIELDS, "python"):
            return {name: checked_version(name, value, None)}
        known = ", ".join(field.replace("_", "-") for field in ("python", "platform", "gpus", *VERSION_FIELDS))
        raise InputError("unknown key", f"a profile has: {known}")

    def _place(self, key: str) -> Place:
        match = re.search(rf"(?mi)^[ \t\[]*{re.escape(key)}\b", self.text)
        return Place(self.file, match and self.text.count("\n", 0, match.start()) + 1)


def _saved_gpus(entry: object) -> tuple[Gpu, ...]:
    if isinstance(entry, str):
        if (named := named_gpus([entry], None)) is None:
            raise InputError("a profile cannot ask for detection", "name the GPU, or pass --gpu auto")
        return named
    hint = 'write a GPU as vendor = "nvidia", arch = "sm_90", name = "H100"; other keys go above the first [[gpus]]'
    if (
        not isinstance(entry, dict)
        or set(entry) - set(Gpu._fields)
        or not all(isinstance(v, str) for v in entry.values())
    ):
        raise InputError(f"{entry!r} is not a GPU", hint)
    vendor = entry.get("vendor", "").lower()
    needs_arch = vendor not in ("intel", "apple")
    gpu = gpu_named(entry.get("arch") or entry.get("name", "") if needs_arch else vendor)
    if vendor not in ("", gpu.vendor):
        raise InputError(f"{gpu} is made by {VENDOR_NAMES[gpu.vendor]}, not {vendor!r}", hint)
    return (gpu._replace(name=entry.get("name")),)
