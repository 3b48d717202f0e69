"""Real virtual environments, tiny torch builds, and sources that record the torch they were built against."""

import platform
import re
import shlex
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from accelres.support.files import uv_binary
from kit.index import Sdist, Server, Wheel
from kit.project import Project
from kit.torch_index import torch_wheel

TRITON_FILES = {"triton/__init__.py": "", "triton/compiler.py": ""}
# A build backend with no dependencies. The module that it makes says what the build saw.
BACKEND = """
import os, re, zipfile

def build_wheel(wheel_directory, config_settings=None, metadata_directory=None):
    settings = open("pyproject.toml").read()
    name, version = (re.search(key + ' = "(.*)"', settings)[1] for key in ("name", "version"))
    name = name.replace("-", "_")
    seen = {key: value for key, value in os.environ.items() if "_ARCH" in key}
    for module in re.findall('"(\\\\w+)', re.search("requires = (.*)", settings)[1]):
        seen[module] = __import__(module).__version__
    with open(os.environ["BUILD_LOG"], "a") as log:
        print(name, file=log)
    if os.environ.get("BREAK_BUILD"):
        raise SystemExit("the compiler gave up")
    info = f"{name}-{version}.dist-info"
    members = {
        f"{name}.py": f"seen = {seen!r}",
        f"{info}/METADATA": f"Metadata-Version: 2.1\\nName: {name}\\nVersion: {version}\\n",
        f"{info}/WHEEL": "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\nTag: py3-none-any\\n",
    }
    members[f"{info}/RECORD"] = "".join(f"{path},,\\n" for path in [*members, f"{info}/RECORD"])
    filename = f"{name}-{version}-py3-none-any.whl"
    with zipfile.ZipFile(os.path.join(wheel_directory, filename), "w") as wheel:
        for path, text in members.items():
            wheel.writestr(path, text)
    return filename

build_editable = build_wheel
"""


def source_files(name, version="1", build_requires=(), requires=()):
    system = f'requires = {list(build_requires)}\nbuild-backend = "backend"\nbackend-path = ["."]'
    project = f'name = "{name}"\nversion = "{version}"\ndependencies = {list(requires)}'
    settings = f"[build-system]\n{system}\n[project]\n{project}\n".replace("'", '"')
    return {"pyproject.toml": settings, "backend.py": BACKEND}


def buildable(name, version="1", build_requires=(), requires=()):
    return Sdist(name, version, requires, files=source_files(name, version, build_requires, requires))


def index_folders():
    """A default index, and three backends of the PyTorch index."""
    nvidia = {"nvidia/cublas/libcublas.so": ""}
    public = [
        torch_wheel("2.1.2", "cu121", labelled=False),
        torch_wheel(
            "2.2.1", "cu121", requires=["triton", "nvidia-cublas-cu12", "nvidia-nvjitlink-cu12"], labelled=False
        ),
        torch_wheel("2.3.0", "cu121", labelled=False),
        Wheel("triton", "2.2.0", files=TRITON_FILES),
        Wheel("nvidia-cublas-cu11", "11", files=nvidia),
        Wheel("nvidia-cublas-cu12", "12", files=nvidia),
        Wheel("nvidia-nvjitlink-cu12", "12"),
        *(Wheel(name, version) for name in ("plain", "helper") for version in ("1", "2")),
        Wheel("numpy", "1.26.4"),
        Wheel("numpy", "2.0.0"),
        Wheel("app", "1", ["plain", 'helper; extra == "more"'], extras=["more"]),
        Wheel("needs-old", "1", ["torch==2.1.2"]),
        Wheel("needs-any", "1", ["torch"]),
        Wheel("follows", "1", ["torch==2.2.1"]),
        Wheel("follows", "2", ["torch==2.3.0"]),
        buildable("kernels", build_requires=["torch", "helper"], requires=["torch"]),
        buildable("flash-attn", "2.7.4", build_requires=["torch"], requires=["torch"]),
        buildable("pure", build_requires=["helper"]),
    ]
    return {
        "simple": public,
        "whl/cpu": [torch_wheel(version, "cpu") for version in ("2.1.2", "2.2.1", "2.3.0")],
        "whl/cu118": [torch_wheel("2.2.1", "cu118", requires=["nvidia-cublas-cu11"])],
        "whl/rocm5.7": [
            torch_wheel("2.2.1", "rocm5.7", requires=["pytorch-triton-rocm==2.2.0"]),
            Wheel("pytorch-triton-rocm", "2.2.0", files=TRITON_FILES),
        ],
    }


def unpack_pip(folder, version):
    """`bundled` is the one that comes with this Python; any other is fetched."""
    wanted = "pip" if version == "current" else f"pip=={version}"
    if version == "bundled":
        import ensurepip

        wanted = str(next(Path(ensurepip.__file__).parent.glob("_bundled/pip-*.whl")))
    subprocess.run(
        [uv_binary(), "pip", "install", "-q", "--compile-bytecode", "-p", sys.executable, "--target", folder, wanted],
        check=True,
    )
    next(folder.glob("pip-*.dist-info")).joinpath("direct_url.json").unlink(missing_ok=True)
    return folder


@dataclass
class Venv:
    """A project whose `.venv` is active, though its activation script has not been run."""

    project: Project
    server: Server

    @classmethod
    def create(cls, project, server, pip):
        self = cls(project, server)
        project.call(sys.executable, "-m", "venv", "--without-pip", self.prefix).expect(0)
        (self.site / "pip").symlink_to(pip / "pip")
        shutil.copytree(info := next(pip.glob("pip-*.dist-info")), self.site / info.name)
        project.use_index(f"{server.url}/simple")
        project.env |= {
            "VIRTUAL_ENV": str(self.prefix),
            "ACCELRES_TORCH_INDEX_URL": f"{server.url}/whl",
            "BUILD_LOG": str(project.path.parent / "builds.log"),
        }
        return self

    @property
    def prefix(self):
        return self.project.path / ".venv"

    @property
    def site(self):
        return self.prefix / "lib" / f"python{'.'.join(platform.python_version_tuple()[:2])}" / "site-packages"

    @property
    def installed(self):
        found = (re.fullmatch(r"(.*)-(.*)\.dist-info", path.name).groups() for path in self.site.glob("*.dist-info"))
        return {name.replace("_", "-"): version for name, version in found if name != "pip"}

    @property
    def builds(self):
        log = Path(self.project.env["BUILD_LOG"])
        return log.read_text().split() if log.exists() else []

    def snapshot(self):
        ignored = {"__pycache__", ".lock", ".accelres.lock"}
        files = (path for path in self.project.path.rglob("*") if not ignored & set(path.parts))
        return {path: path.is_file() and not path.is_symlink() and path.read_bytes() for path in files}

    def seen_by(self, module):
        """What the build of this module saw."""
        found = {}
        exec((self.site / f"{module}.py").read_text(), found)
        return found["seen"]

    def run(self, arguments):
        return self.project.run(arguments)

    def pip(self, arguments):
        return self.project.call(self.prefix / "bin" / "python", "-m", "pip", *shlex.split(arguments))

    def uv(self, arguments):
        return self.project.call(uv_binary(), "pip", *shlex.split(arguments))

    def plain(self, tool, arguments):
        """As a user would type it in the activated environment."""
        command = "python -m pip" if tool == "pip" else f"{shlex.quote(uv_binary())} pip"
        return self.project.call("sh", "-c", f". .venv/bin/activate && {command} {arguments}")

    def put(self, *wheels):
        """Install these as if from an index."""
        folder = self.project.path.parent / "put"
        for wheel in wheels:
            wheel.save(folder)
        pins = " ".join(f"{wheel.name}==={wheel.version}" for wheel in wheels)
        self.uv(f"install --no-config --no-deps --no-index -f {folder} {pins}").expect(0)

    def fit_a100(self, driver):
        """Put an nvidia-smi first on PATH. It notes each call in the file `asked`."""
        script = f"echo x >> asked; echo 'name, driver_version, compute_cap'; echo 'NVIDIA A100, {driver}, 8.0'"
        (tool := self.project.write(f"{driver}/nvidia-smi", f"#!/bin/sh\n{script}\n")).chmod(0o755)
        self.project.env["PATH"] = f"{tool.parent}:{self.project.env['PATH']}"

    def lock(self, requirements, options="--gpu none"):
        self.project.write("requirements.in", requirements.replace(", ", "\n") + "\n")
        return self.run(f"lock requirements.in {options}").expect(0)
