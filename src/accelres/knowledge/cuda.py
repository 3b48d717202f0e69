"""What the packages outside torch's family ask of CUDA. The solve and the findings both ask here."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Iterator
from typing import Any, NamedTuple

from accelres.knowledge.database import Knowledge
from accelres.knowledge.drivers import driver_need, driver_supports
from accelres.knowledge.fit import without_kernels
from accelres.knowledge.tables import numbers
from accelres.knowledge.vocabulary import cuda_in_name, is_gpu_package
from accelres.model.build import Build
from accelres.model.cause import Obstacle, Reason
from accelres.model.release import Dependency, Metadata
from accelres.model.target import Platform, Target
from accelres.support.versions import has_label, matches

ONE_CUDA = "one-cuda"
CUDNN_FLOOR = "cudnn-floor"
_USUAL_PLATFORMS = ("linux_x86_64", "linux_aarch64", "windows_amd64")
_MINED_PLATFORM = Platform("linux", "x86_64")
_NUMBER_IN_NAME = r"(?<=cu)1\d|(?<=cuda)1\d"


class CudaUse(NamedTuple):
    """What one release asks of CUDA. A field that is None is unknown."""

    cuda: int | None = None
    cudnn: int | None = None
    archs: tuple[str, ...] = ()
    floor: str = ""
    """The least compute capability."""
    fails_on: str = ""
    """A GPU on which it is reported to fail, though its kernels should serve."""

    def __str__(self) -> str:
        return f"CUDA {self.cuda}" + (f" with cuDNN {self.cudnn}" if self.cudnn else "")

    def differs_from(self, other: CudaUse) -> bool:
        return bool(self.cuda and other.cuda and self.cuda != other.cuda)

    def clashes_with(self, other: CudaUse) -> bool:
        """Whether the two need different cuDNNs. Two majors of CUDA can coexist, but all cuDNNs share one folder."""
        return bool(self.cudnn and other.cudnn) and (self.cudnn != other.cudnn or self.differs_from(other))


class GpuExtra(NamedTuple):
    name: str
    like: str
    since: str
    local: bool = False
    """Whether it leaves the libraries to the system."""


class CudaLibrary(NamedTuple):
    file: str
    """Its file name as the loader knows it on Linux."""
    requirement: Dependency
    folder: str
    """Its folder, relative to site-packages."""


class GpuPackage:
    """A package that uses CUDA, together with the extras that are asked of it."""

    def __init__(self, knowledge: Knowledge, name: str, extras: Collection[str] = ()) -> None:
        self._knowledge, self.name = knowledge, name
        entries: dict[str, dict[str, Any]] = _curated(knowledge)["packages"]
        stem = re.sub(r"-cu(da)?1\d.*", "", name)
        group = next((group for group, entry in entries.items() if re.fullmatch(entry["names"], name)), None)
        self._entry = entries[group] if group else {}
        self.rule = f"{group or stem}-cuda"
        self.is_optional: bool = self._entry.get("optional", False)
        self.is_front = self._entry.get("front") == name
        """Whether it is a front: a package that uses CUDA only through an extra."""
        self.extras = [GpuExtra(**extra) for extra in self._entry.get("extras", ())] if self.is_front else []
        self.extra = next((extra for extra in self.extras if extra.name in extras), None)
        self._like = self.extra.like if self.extra else name
        table = knowledge.tables.load("gpu_wheels.json")["records"]
        self._records = [record for record in table if record["package"] == self._like]

    @property
    def is_for_gpu(self) -> bool:
        """Whether a user who asks for it with these extras means to use the GPU."""
        return self.uses_cuda and not self.is_optional

    @property
    def uses_cuda(self) -> bool:
        return bool(self.extra) or not self.is_front

    @property
    def front(self) -> GpuPackage:
        """The package that a user names to get this one, with the extra that does so."""
        extras = [extra["name"] for extra in self._entry.get("extras", ()) if extra["like"] == self.name]
        return GpuPackage(self._knowledge, self._entry["front"], extras) if extras else self

    def has_cuda_on(self, platform: Platform) -> bool:
        return platform.key in self._entry.get("platforms", _USUAL_PLATFORMS)

    def is_signed_by(self, names: Iterable[str]) -> bool | None:
        """Whether these packages show that a front's GPU extra was installed, or None if no package would show it."""
        sign = self._entry.get("sign")
        return any(re.fullmatch(sign, name) for name in names) if sign else None

    def use(self, version: str, platform: Platform, metadata: Metadata | None = None) -> CudaUse:
        """Return what a release asks of CUDA. `metadata` matters only for a release that `is_beyond_tables`."""
        if self.extra and not matches(f">={self.extra.since}", version):
            return CudaUse()
        record = self._record(version)
        facts: dict[str, Any] = {
            "cuda": record.get("cuda"),
            "cudnn": record.get("libraries", {}).get("cudnn") if self._entry.get("cudnn") else None,
            "archs": tuple(record.get("archs", "").split()) if platform.key == _MINED_PLATFORM.key else (),
        }
        for row in self._ranges(version):
            facts |= {key: value for key, value in row.items() if key != "versions"}
        use = CudaUse(**facts)
        if metadata:
            use = self._from_requirements(metadata, use)
        use = use._replace(cuda=cuda_in_name(self.name) or use.cuda or cuda_in_name(self._like))
        return use._replace(cudnn=None) if self.extra and self.extra.local else use

    def is_beyond_tables(self, version: str) -> bool:
        is_later = bool(self._records) and numbers(version) > numbers(self._records[-1]["last"])
        return is_later and not cuda_in_name(self.name) and not any("cuda" in row for row in self._ranges(version))

    def edges(self) -> list[str]:
        """Return specifiers that together name every version at which its use of CUDA changes."""
        mined = (f">={record['first']}" for record in self._records)
        ranges = (row["versions"] for row in self._entry.get("ranges", ()))
        return [*mined, *ranges, *(f">={extra.since}" for extra in self.extras)]

    def opens(self, use: CudaUse, target: Target) -> list[CudaLibrary]:
        """Return the libraries that it loads without requiring them."""
        names = [name for name in self._entry.get("opens", ()) if name != "cudnn" or use.cudnn]
        return [library for name in names if (library := _library(self._knowledge, name, use, target))]

    def finds_its_libraries(self, version: str) -> bool:
        return "finds" in self._entry and matches(self._entry["finds"], version)

    def misses_torchs_libraries(self, version: str) -> bool:
        return "despite_torch" in self._entry and matches(self._entry["despite_torch"], version)

    def rows(self) -> list[tuple[str, str]]:
        """List what each run of releases uses, and the evidence, for `accelres db show`."""
        rows = []
        for record in self._records:
            use = self.use(record["last"], _MINED_PLATFORM)
            kernels = f"; kernels {' '.join(use.archs)}" if use.archs else ""
            rows.append((" to ".join(dict.fromkeys((record["first"], record["last"]))), f"{use}{kernels}"))
        return [*rows, ("evidence", "\n".join(self._entry.get("evidence", ["its name"])))]

    def line_for(self, kind: int | str) -> Dependency | None:
        """Return the requirement that gives this package for a CUDA major, for `amd`, or for `none`."""
        if line := self._entry.get("lines", {}).get(str(kind)):
            name, _, extra = line.rstrip("]").partition("[")
            return Dependency(name, extras=(extra,) if extra else ())
        if isinstance(kind, str):
            return None
        if self.is_front:
            is_local = bool(self.extra and self.extra.local)
            alike = (extra for extra in self.extras if extra.local == is_local and cuda_in_name(extra.like) == kind)
            return next((Dependency(self.name, extras=(extra.name,)) for extra in alike), None)
        # A name that holds the CUDA minor too cannot be guessed for another major.
        is_plain = cuda_in_name(self.name) and not re.search(r"cu(da)?1\d\d", self.name)
        return Dependency(re.sub(_NUMBER_IN_NAME, str(kind), self.name)) if is_plain else None

    def _ranges(self, version: str) -> list[dict[str, Any]]:
        return [row for row in self._entry.get("ranges", ()) if matches(row["versions"], version)]

    def _record(self, version: str) -> dict[str, Any]:
        """Return the mined record of a release. A labelled release has none, since someone else built it."""
        if not self._records or has_label(version) or numbers(version) > numbers(self._records[-1]["last"]):
            return {}
        begun = [record for record in self._records if matches(f">={record['first']}", version)]
        return begun[-1] if begun else self._records[0] if self._entry.get("older") else {}

    def _from_requirements(self, metadata: Metadata, use: CudaUse) -> CudaUse:
        """Infer a release's use of CUDA from its requirements, and take the rest from the last known release."""
        extras = [self.extra.name] if self.extra else metadata.extras
        needs = [*metadata.dependencies, *(need for extra in extras for need in metadata.extras.get(extra, ()))]
        last = self.use(self._records[-1]["last"], _MINED_PLATFORM)
        cuda = next(filter(None, map(_cuda_required, needs)), last.cuda)
        cudnn = (re.search(r"[>=~]=(\d+)", need.specifier) for need in needs if need.name.startswith("nvidia-cudnn-cu"))
        stated = next((int(found[1]) for found in cudnn if found), last.cudnn)
        return use._replace(cuda=cuda, cudnn=last.cudnn and stated)


def gpu_package(knowledge: Knowledge, name: str, extras: Collection[str] = ()) -> GpuPackage | None:
    """Return the GPU package of this name, or None if the knowledge does not cover it or its rule is lifted."""
    package = GpuPackage(knowledge, name, extras) if is_gpu_package(name) else None
    return package if package and knowledge.heeds(package.rule) else None


def gpu_tables(knowledge: Knowledge, word: str) -> dict[str, list[tuple[str, str]]]:
    """Return the rows of each mined package that a word names, as a package or as a rule's id."""
    mined = dict.fromkeys(record["package"] for record in knowledge.tables.load("gpu_wheels.json")["records"])
    packages = [GpuPackage(knowledge, name) for name in mined]
    meant = [package for package in packages if word in (package.name, package.front.name, package.rule)]
    if not meant and is_gpu_package(word):
        meant = [GpuPackage(knowledge, word)]
    if meant:
        return {f"{package.rule}: {package.name}": package.rows() for package in meant}
    curated = _curated(knowledge)
    entries = {f"{group}-cuda": entry for group, entry in curated["packages"].items()}
    entry = (entries | {CUDNN_FLOOR: curated["floors"]}).get(word)
    return {word: [("evidence", "\n".join(entry["evidence"]))]} if entry else {}


def use_of_torch(knowledge: Knowledge, build: Build) -> CudaUse:
    if build.family != "cuda" or build.has_assumed_backend:
        return CudaUse()
    is_official = not has_label(build.version) or build.is_labelled
    known = _curated(knowledge)["torch"]["cudnn"].items() if is_official else ()
    return CudaUse(build.backend.major, next((major for span, major in known if matches(span, build.release)), None))


def cudnn_wheels(knowledge: Knowledge) -> dict[str, int]:
    """Map the name of each cuDNN package to its CUDA major."""
    return {f"nvidia-cudnn-cu{major}": major for major in cuda_majors(knowledge)}


def cuda_majors(knowledge: Knowledge) -> list[int]:
    """Return the known majors of CUDA, newest first."""
    return sorted(map(int, _curated(knowledge)["floors"]["cuda"]), reverse=True)


def cudnn_cap(knowledge: Knowledge, target: Target) -> tuple[str, Obstacle] | None:
    """Return the range of cuDNN that still serves an old GPU, and what is wrong with later releases."""
    facts = _curated(knowledge)["floors"]["cudnn"]
    old = _below(facts["floor"], target)
    if old and knowledge.heeds(CUDNN_FLOOR):
        return f"<{facts['since']}", Obstacle(Reason.NO_KERNELS, (" and ".join(old),))
    return None


def cuda_misfit(knowledge: Knowledge, use: CudaUse, target: Target) -> Obstacle | None:
    """Return why this use of CUDA fails on the target. A target with no GPU passes: the lock may be for elsewhere."""
    if target.vendor != "nvidia":
        return Obstacle(Reason.CANNOT_USE_GPU, ("CUDA", target.gpus[0])) if target.gpus else None
    floors = (use.floor, _curated(knowledge)["floors"]["cuda"].get(str(use.cuda), ""))
    stranded = _below(max(floors, key=numbers), target)
    if use.cuda and not stranded:
        stranded = without_kernels(knowledge, use.archs, (use.cuda, 0), target)
    if stranded:
        return Obstacle(Reason.NO_KERNELS, (" and ".join(stranded),))
    if use.cuda and driver_supports(knowledge, (use.cuda,), target) == "no":
        return Obstacle(Reason.CUDA_DRIVER, (use.cuda, driver_need(knowledge, (use.cuda,), target)))
    return None


def fitting_majors(knowledge: Knowledge, target: Target) -> list[int]:
    """Return the majors of CUDA that the GPUs and the driver run, newest first."""
    majors = cuda_majors(knowledge) if target.vendor == "nvidia" else ()
    return [major for major in majors if cuda_misfit(knowledge, CudaUse(major), target) is None]


def other_lines(knowledge: Knowledge, package: GpuPackage, target: Target) -> Iterator[Dependency]:
    """Yield the requirements that could be asked for instead, best first."""
    kinds: list[int | str] = [*fitting_majors(knowledge, target), target.vendor or "none", "none"]
    own = Dependency(package.name, extras=(package.extra.name,) if package.extra else ())
    yield from (line for line in dict.fromkeys(map(package.line_for, kinds)) if line and line != own)


def example_lines(knowledge: Knowledge, cuda: int) -> list[Dependency]:
    lines = (GpuPackage(knowledge, name).line_for(cuda) for name in _curated(knowledge)["examples"])
    return list(filter(None, lines))


def missing_libraries(
    package: GpuPackage, use: CudaUse, target: Target, present: Collection[str], torch: CudaUse
) -> list[CudaLibrary]:
    """Return the libraries that the package loads and that nothing supplies.

    A torch of the same CUDA supplies them all, and a toolkit all but cuDNN.
    """
    if torch.cuda == use.cuda:
        return []
    has_toolkit = numbers(target.cuda_toolkit or "")[:1] == (use.cuda,)
    wanted = (library for library in package.opens(use, target) if not has_toolkit or "cudnn" in library.file)
    return [library for library in wanted if library.requirement.name not in present]


def _curated(knowledge: Knowledge) -> dict[str, Any]:
    return knowledge.tables.load("cuda.toml")


def _below(floor: str, target: Target) -> list[str]:
    archs = dict.fromkeys(gpu.arch for gpu in target.gpus if gpu.arch and gpu.vendor == "nvidia")
    return [arch for arch in archs if divmod(numbers(arch.removeprefix("sm_"))[0], 10) < numbers(floor)]


def _cuda_required(need: Dependency) -> int | None:
    if need.name in ("cuda-toolkit", "nvidia-cuda-runtime", "nvidia-cuda-nvrtc"):
        found = re.search(r"[>=~]=(\d+)", need.specifier)
        return int(found[1]) if found else None
    return cuda_in_name(need.name)


def _library(knowledge: Knowledge, name: str, use: CudaUse, target: Target) -> CudaLibrary | None:
    table, is_windows = _curated(knowledge)["libraries"], target.platform.system == "windows"
    folder = "bin" if is_windows else "lib"
    if name == "cudnn":
        cap = cudnn_cap(knowledge, target)
        need = Dependency(f"nvidia-cudnn-cu{use.cuda}", f"=={use.cudnn}.*" + (f",{cap[0]}" if cap else ""))
        return CudaLibrary(f"libcudnn.so.{use.cudnn}", need, f"nvidia/cudnn/{folder}") if use.cuda else None
    wheel, version = table[name]["wheel"], table[name]["versions"].get(str(use.cuda))
    if version is None:
        return None
    if use.cuda < table["merged"]:
        project, folder = f"nvidia-{wheel}-cu{use.cuda}", f"nvidia/{wheel.replace('-', '_')}/{folder}"
    else:
        project, folder = f"nvidia-{wheel}", f"nvidia/cu{use.cuda}/{folder}" + "/x86_64" * is_windows
    return CudaLibrary(f"lib{name}.so.{version}", Dependency(project, f"=={version}.*"), folder)
