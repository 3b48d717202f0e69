"""The machine that a lock is for. Platforms are named as uv names them."""

import re
from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

from accelres.model.errors import InputError

System = Literal["linux", "musl", "macos", "windows"]

# A platform name without a version stands for these. Current torch wheels need glibc 2.28 and macOS 14.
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
    """The processor, spelled alike on every system: `x86_64`, `aarch64` and so on."""
    version: str = ""
    """The version of glibc, musl or macOS, or empty if it is not stated."""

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
    def release(self) -> str:
        """The value of `platform.release()` there. It is empty for Linux, whose platform names omit the kernel."""
        if self.system != "macos":
            return "10" if self.system == "windows" else ""
        major, minor, *_ = (*self.effective_version, 0)
        if major == 10:
            return f"{minor + 4}.0.0"
        # macOS 11 is Darwin 20, and macOS 26, which followed 15, is Darwin 25.
        return f"{major + 9 if major < 26 else major - 1}.{minor}.0"

    @property
    def key(self) -> str:
        """The name used in index_data: `linux_x86_64`, `windows_amd64`, `macos_arm64`."""
        return f"{self.system}_{self.native_machine.lower()}"


Vendor = Literal["nvidia", "amd", "intel", "apple"]


class Gpu(NamedTuple):
    vendor: Vendor
    arch: str | None = None
    """`sm_90` or `gfx90a`; None for Intel and Apple."""
    name: str | None = None

    def __str__(self) -> str:
        if self.name and self.arch:
            return f"{self.name} ({self.arch})"
        return self.name or self.arch or f"{self.vendor.title()} GPU"


class Target(NamedTuple):
    """A Python, a platform and distinct GPUs of one vendor. Where a version is None, a current one is assumed."""

    python: str
    """`3.12`, `3.12.4`, or `3.13t` for a free-threaded build."""
    platform: Platform
    gpus: tuple[Gpu, ...] = ()
    driver: str | None = None
    """NVIDIA's driver."""
    cuda_compat: str | None = None
    """The CUDA version of a forward-compatibility package."""
    rocm: str | None = None
    cuda_toolkit: str | None = None
    jetpack: str | None = None
    driver_cuda: str | None = None
    """The newest CUDA that the driver runs, as nvidia-smi says. It is kept only for a driver that the tables lack."""

    @property
    def vendor(self) -> Vendor | None:
        return self.gpus[0].vendor if self.gpus else None

    @property
    def python_release(self) -> tuple[int, ...]:
        return tuple(int(part) for part in self.python.rstrip("t").split("."))

    @property
    def python_full_version(self) -> str:
        return ".".join(map(str, (*self.python_release, 0)[:3]))

    @property
    def hardware(self) -> str:
        """The accelerators in words: `A100 (sm_80), driver 570.86.15`."""
        labels = ("driver", "cuda-compat", "ROCm", "CUDA toolkit", "JetPack")
        values = (self.driver, self.cuda_compat, self.rocm, self.cuda_toolkit, self.jetpack)
        details = [f"{label} {value}" for label, value in zip(labels, values, strict=True) if value]
        return ", ".join([" + ".join(map(str, self.gpus)) or "no GPU", *details])

    def markers(self) -> dict[str, str]:
        """Return every PEP 508 marker variable, so that none is filled in from the host."""
        os_name, sys_platform, system = {
            "macos": ("posix", "darwin", "Darwin"),
            "windows": ("nt", "win32", "Windows"),
        }.get(self.platform.system, ("posix", "linux", "Linux"))
        return {
            "implementation_name": "cpython",
            "implementation_version": self.python_full_version,
            "os_name": os_name,
            "platform_machine": self.platform.native_machine,
            "platform_python_implementation": "CPython",
            "platform_release": self.platform.release,
            "platform_system": system,
            "platform_version": "",
            "python_full_version": self.python_full_version,
            "python_version": ".".join(map(str, self.python_release[:2])),
            "sys_platform": sys_platform,
        }

    def to_dict(self) -> dict[str, Any]:
        """Return the form that is kept in locks, profiles and JSON output."""
        fields = self._asdict() | {
            "platform": str(self.platform),
            "gpus": [{key: value for key, value in gpu._asdict().items() if value} for gpu in self.gpus],
        }
        return {key.replace("_", "-"): value for key, value in fields.items() if value is not None}

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> "Target":
        fields = {key.replace("-", "_"): value for key, value in data.items()}
        fields["platform"] = Platform.parse(fields["platform"])
        fields["gpus"] = tuple(Gpu(**gpu) for gpu in fields.get("gpus", ()))
        return cls(**fields)
