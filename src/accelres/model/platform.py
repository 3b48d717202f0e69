"""An operating system and processor, named as uv names them."""

import re
from typing import Literal, NamedTuple

from accelres.model.errors import InputError

System = Literal["linux", "musl", "macos", "windows"]

# What a name without a version stands for. Current torch wheels need glibc 2.28 and macOS 14.
ASSUMED_VERSION = {"linux": "2.28", "musl": "1.2", "macos": "14.0", "windows": ""}
_SHORT_NAMES = {
    "linux": "x86_64-unknown-linux-gnu",
    "macos": "aarch64-apple-darwin",
    "windows": "x86_64-pc-windows-msvc",
}
_SYSTEMS: dict[str, System] = {
    r"unknown-linux-gnu|manylinux_(\d+)_(\d+)": "linux",
    r"unknown-linux-musl|musllinux_(\d+)_(\d+)": "musl",
    r"apple-darwin|macosx_(\d+)_(\d+)": "macos",
    r"pc-windows-msvc": "windows",
}


class Platform(NamedTuple):
    system: System
    machine: str
    """`x86_64`, `aarch64`, ... on every system."""
    version: str = ""
    """Of glibc, musl or macOS; empty when not stated."""

    @classmethod
    def parse(cls, name: str) -> "Platform":
        text = name.strip().lower().replace("manylinux2014", "manylinux_2_17")
        machine, _, rest = _SHORT_NAMES.get(text, text).partition("-")
        machine = {"arm64": "aarch64", "amd64": "x86_64"}.get(machine, machine)
        for pattern, system in _SYSTEMS.items():
            match = re.fullmatch(pattern, rest)
            if match and machine in ("x86_64", "aarch64", "i686", "ppc64le", "s390x", "riscv64"):
                return cls(system, machine, ".".join(filter(None, match.groups())))
        raise InputError(
            f"unknown platform {name!r}",
            "use linux, macos, windows, x86_64-manylinux_2_31, aarch64-apple-darwin or another of uv's names",
        )

    def __str__(self) -> str:
        if self.version:
            family = {"linux": "manylinux", "musl": "musllinux", "macos": "macosx"}[self.system]
            return f"{self.machine}-{family}_{self.version.replace('.', '_')}"
        triples = {"linux": "unknown-linux-gnu", "musl": "unknown-linux-musl", "macos": "apple-darwin"}
        return f"{self.machine}-{triples.get(self.system, 'pc-windows-msvc')}"

    @property
    def effective_version(self) -> tuple[int, ...]:
        return tuple(int(part) for part in (self.version or ASSUMED_VERSION[self.system]).split(".") if part)

    @property
    def native_machine(self) -> str:
        """The processor as `platform.machine()` reports it there."""
        if self.system == "windows":
            return {"x86_64": "AMD64", "aarch64": "ARM64", "i686": "x86"}.get(self.machine, self.machine)
        return "arm64" if (self.system, self.machine) == ("macos", "aarch64") else self.machine

    @property
    def key(self) -> str:
        """The name used in index_data: `linux_x86_64`, `windows_amd64`, `macos_arm64`."""
        return f"{self.system}_{self.native_machine.lower()}"
