"""A stand-in for the PyTorch index: the catalogue's builds as tiny wheels.

Its layout and pages follow the index's generator (pytorch/test-infra, s3_management/manage_v2.py), and its `rocm`
follows ROCm/TheRock. It shows that accelres reads an index of this shape, not that the real one holds these files.
"""

import hashlib
import sys
from dataclasses import dataclass
from functools import cache, cached_property
from urllib.parse import quote

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from accelres.knowledge.database import Knowledge
from accelres.knowledge.vocabulary import is_index_only, is_triton
from accelres.model.build import Backend
from accelres.model.target import Platform, Target
from kit.index import Answer, Sdist, Server, Wheel, serve

KNOWLEDGE = Knowledge()
CATALOGUE = KNOWLEDGE.catalogue
PLATFORM_TAGS = {
    "x86_64-unknown-linux-gnu": "linux_x86_64",
    "aarch64-unknown-linux-gnu": "linux_aarch64",
    "x86_64-pc-windows-msvc": "win_amd64",
    "aarch64-apple-darwin": "macosx_11_0_arm64",
}
PYTHONS = tuple(sorted({"3.10", "3.11", "3.12", f"3.{sys.version_info.minor}"}))
COMMON = ("filelock", "typing-extensions", "sympy", "networkx", "jinja2", "fsspec")
MEMBERS = {"torchvision": ("numpy", "pillow"), "torchaudio": (), "xformers": ("numpy",)}
# The real index keeps outdated copies of ordinary packages, which must never be chosen.
FROZEN_COPY = Wheel("certifi", "2022.12.7")
DEVICES = ("gfx90a", "gfx942", "gfx1100")
DENIED = b'<?xml version="1.0" encoding="UTF-8"?>\n<Error><Code>AccessDenied</Code></Error>'


@dataclass
class TorchServer(Server):
    """A folder is a channel's root (`whl`, `whl/nightly`) or a backend in it. There is no JSON, and no 404."""

    def answer(self, path, headers):
        answer = super().answer(path, headers)
        return Answer(403, DENIED, {"Content-Type": "application/xml"}) if answer.status == 404 else answer

    @cached_property
    def _paths(self):
        """A backend's page also lists the files that lie in its channel's root."""
        pages, files = {}, {}
        for folder, own in self.folders.items():
            files |= {f"/{folder}/{each.filename}": each for each in own}
            root = folder if folder in ("whl", "whl/nightly", "whl/test") else folder.rpartition("/")[0]
            for home in dict.fromkeys((folder, root)):
                for each in self.folders.get(home, ()):
                    page = pages.setdefault(f"/{folder}/{canonicalize_name(each.name)}", (folder, []))
                    page[1].append((home, each))
        return pages, files

    def _page(self, folder, placed, as_json):
        links = sorted(self._link(home, each) for home, each in placed)
        lines = ["<!DOCTYPE html>", "<html>", "  <body>", *links, "  </body>", "</html>", "<!--TIMESTAMP 1787000000-->"]
        return Answer(200, "\n".join(lines).encode(), {"Content-Type": "text/html"})

    def _link(self, home, each):
        """No size, no yanked flag and no Python range; and for a nightly, no hash."""
        href = quote(f"/{home}/{each.filename}") + ("" if "nightly" in home else f"#sha256={each.sha256}")
        digest = f"sha256={hashlib.sha256(each.metadata).hexdigest()}"
        sidecar = f' data-dist-info-metadata="{digest}" data-core-metadata="{digest}"' * isinstance(each, Wheel)
        return f'    <a href="{href}"{sidecar}>{each.filename}</a><br/>'


def serve_torch(folders):
    return serve(folders, kind=TorchServer, sidecars="announced")


@cache
def folders(*, versions=None, pythons=PYTHONS, dependencies=True):
    """For `serve_torch`. Without `dependencies`, wheels need nothing from the default index."""
    found = {"whl": {FROZEN_COPY.filename: FROZEN_COPY}}
    for version in versions or CATALOGUE.releases:
        for name in PLATFORM_TAGS:
            for target in (Target(python, Platform.parse(name)) for python in pythons):
                for backend in CATALOGUE.index_backends(version, target.platform):
                    if CATALOGUE.has_wheel(version, backend, target):
                        for each in _wheels(version, backend, target, dependencies):
                            folder = "whl" if is_triton(each.name) else f"whl/{backend}"
                            found.setdefault(folder, {})[each.filename] = each
    return {folder: list(wheels.values()) for folder, wheels in found.items()}


def torch_wheel(version, backend, tag="py3-none-any", requires=(), *, labelled=True):
    """Also for nightlies and vendor builds: `torch/version.py` says what it was built for."""
    backend = Backend.parse(str(backend))
    runtime = ".".join(map(str, backend.version))
    cuda, hip = (runtime if backend.family == family else None for family in ("cuda", "rocm"))
    source = f"__version__ = '{version}+{backend}'\ncuda = {cuda!r}\nhip = {hip!r}\n"
    files = {"torch/__init__.py": "from .version import __version__\n", "torch/version.py": source}
    return Wheel("torch", f"{version}+{backend}" if labelled else version, tuple(requires), tag=tag, files=files)


def rocm_sdk(version):
    """`rocm` is published only as an sdist, which pins the wheels of its parts."""
    parts = {"libraries": ["libraries"], **{f"device-{gfx}": [f"device-{gfx}"] for gfx in DEVICES}}
    extras = parts | {"device-all": [f"device-{gfx}" for gfx in DEVICES]}
    optional = [f'rocm-sdk-{part}=={version}; extra == "{extra}"' for extra, own in extras.items() for part in own]
    yield Sdist("rocm", version, [f"rocm-sdk-core=={version}", *optional], extras=tuple(extras))
    yield from (Wheel(f"rocm-sdk-{part}", version, tag="py3-none-linux_x86_64") for part in ("core", *parts))


def _wheels(version, backend, target, dependencies):
    known, platform = CATALOGUE, target.platform
    python = f"cp{target.python.replace('.', '')}"
    tag = f"{python}-{python}-{PLATFORM_TAGS[str(platform)]}"
    native = [Requirement(line) for line in known.index_requirements(version, backend, platform) or ()]
    hosted = [requirement for requirement in native if is_index_only(requirement.name)]
    requires = [*COMMON, *map(str, native)] if dependencies else map(str, hosted)
    yield torch_wheel(version, backend, tag, requires, labelled=known.is_labelled("torch", version, backend, platform))
    for requirement in hosted:
        lowest = min(clause.version for clause in requirement.specifier).replace("*", "0")
        yield from rocm_sdk(lowest) if requirement.name == "rocm" else [Wheel(requirement.name, lowest)]
    for name, others in MEMBERS.items():
        for release in known.family_versions(name, version, backend):
            pin = KNOWLEDGE.companions.lookup(name, release, None).pin
            label = f"+{backend}" if known.is_labelled(name, release, backend, platform) else ""
            requires = [*([] if pin is None else [f"torch{pin}"]), *(others if dependencies else ())]
            yield Wheel(name, release + label, tuple(requires), tag=tag)
