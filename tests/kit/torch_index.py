"""A stand-in for the PyTorch index: the catalogue's builds as tiny wheels, for `kit.index.serve`.

It shows that accelres reads an index of this shape, not that the real one holds these files.
"""

import sys
from functools import cache

from packaging.requirements import Requirement

from accelres.knowledge.database import Knowledge
from accelres.knowledge.vocabulary import is_index_only
from accelres.model.build import Backend
from accelres.model.target import Platform, Target
from kit.index import Wheel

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


@cache
def folders(*, versions=None, pythons=PYTHONS, dependencies=True):
    """`{"whl/cu126": [wheels]}`. Without `dependencies`, wheels need nothing from the default index."""
    found = {}
    for version in versions or CATALOGUE.releases:
        for name in PLATFORM_TAGS:
            for target in (Target(python, Platform.parse(name)) for python in pythons):
                for backend in CATALOGUE.index_backends(version, target.platform):
                    if CATALOGUE.has_wheel(version, backend, target):
                        folder = found.setdefault(f"whl/{backend}", {FROZEN_COPY.filename: FROZEN_COPY})
                        folder.update((w.filename, w) for w in _wheels(version, backend, target, dependencies))
    return {folder: list(wheels.values()) for folder, wheels in found.items()}


def torch_wheel(version, backend, tag="py3-none-any", requires=(), *, labelled=True):
    """Also for nightlies and vendor builds: `torch/version.py` says what it was built for."""
    backend = Backend.parse(str(backend))
    runtime = ".".join(map(str, backend.version))
    cuda, hip = (runtime if backend.family == family else None for family in ("cuda", "rocm"))
    source = f"__version__ = '{version}+{backend}'\ncuda = {cuda!r}\nhip = {hip!r}\n"
    files = {"torch/__init__.py": "from .version import __version__\n", "torch/version.py": source}
    return Wheel("torch", f"{version}+{backend}" if labelled else version, tuple(requires), tag=tag, files=files)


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
        yield Wheel(requirement.name, lowest, extras=tuple(sorted(requirement.extras)))
    for name, others in MEMBERS.items():
        for release in known.family_versions(name, version, backend):
            pin = KNOWLEDGE.companions.lookup(name, release, None).pin
            label = f"+{backend}" if known.is_labelled(name, release, backend, platform) else ""
            requires = [*([] if pin is None else [f"torch{pin}"]), *(others if dependencies else ())]
            yield Wheel(name, release + label, tuple(requires), tag=tag)
