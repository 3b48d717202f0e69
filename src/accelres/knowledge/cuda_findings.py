"""What the GPU packages ask of CUDA, evaluated on a set of pins."""

from collections.abc import Collection, Iterator, Mapping

from accelres.knowledge.cuda import (
    CUDNN_FLOOR,
    CudaUse,
    GpuPackage,
    cuda_misfit,
    cudnn_cap,
    cudnn_wheels,
    fitting_majors,
    gpu_package,
    missing_libraries,
    other_lines,
    use_of_torch,
)
from accelres.knowledge.database import Knowledge
from accelres.knowledge.tables import numbers
from accelres.knowledge.vocabulary import TORCH
from accelres.model.build import Build
from accelres.model.finding import Finding, Severity, VersionChange
from accelres.model.target import Target
from accelres.support.versions import has_label, matches, parse_version


class CudaStack:
    """Judges the GPU packages among some pins. `asked` holds those that the user names, or None if that is unknown."""

    def __init__(
        self,
        knowledge: Knowledge,
        pins: Mapping[str, str],
        build: Build | None,
        target: Target,
        asked: Collection[str] | None = None,
    ) -> None:
        self._knowledge, self._pins, self._build, self._target = knowledge, pins, build, target
        self._torch = use_of_torch(knowledge, build) if build else CudaUse()
        known = (gpu_package(knowledge, name) for name, version in pins.items() if parse_version(version))
        present = [package for package in known if package and package.has_cuda_on(target.platform)]
        self._asked = {package.rule for package in present if asked is None or package.name in asked}
        # Of several packages under one rule, the one that the user names speaks for all.
        self._packages = sorted(map(self._as_installed, present), key=lambda each: each.name not in (asked or ()))

    def findings(self, *, is_complete: bool, excluded: Collection[str]) -> Iterator[tuple[str, Finding]]:
        """Yield at most one finding for each rule, together with the package that it is about."""
        told: set[str] = set()
        for package in self._packages:
            if package.uses_cuda:
                finding = self._misfit(package) or self._clash(package) or self._doubt(package)
                finding = finding or (self._missing(package, excluded) if is_complete else None)
            else:
                finding = self._on_cpu(package) if is_complete else None
            if finding and finding.rule not in told:
                told.add(finding.rule)
                yield package.name, finding
        yield from self._cudnn_floor()

    def loader_folders(self) -> dict[str, list[str]]:
        """Map each package that relies on the system's loader to the folders of the pinned libraries that it opens."""
        found = {}
        for package in self._packages:
            version = self._pins[package.name]
            if not package.finds_its_libraries(version):
                libraries = (each for use in self._possible_uses(package) for each in package.opens(use, self._target))
                folders = [library.folder for library in libraries if library.requirement.name in self._pins]
                found[package.name] = list(dict.fromkeys(folders))
        return {name: folders for name, folders in found.items() if folders}

    def shares_with_torch(self, name: str) -> bool:
        """Whether importing torch first gives the package its libraries."""
        package = next(package for package in self._packages if package.name == name)
        is_same = self._torch.cuda is not None and self._use(package).cuda == self._torch.cuda
        return is_same and not package.misses_torchs_libraries(self._pins[name])

    def _as_installed(self, package: GpuPackage) -> GpuPackage:
        """Guess a package's extras, which pins do not show, from the packages that they would have brought."""
        own = [extra.name for extra in package.extras if extra.like == package.name]
        return GpuPackage(self._knowledge, package.name, own) if own and package.is_signed_by(self._pins) else package

    def _use(self, package: GpuPackage) -> CudaUse:
        return package.use(self._pins[package.name], self._target.platform)

    def _possible_uses(self, package: GpuPackage) -> list[CudaUse]:
        if not package.is_beyond_tables(self._pins[package.name]):
            return [self._use(package)]
        return [CudaUse(major, cudnn=1) for major in cudnn_wheels(self._knowledge).values()]

    def _subject(self, package: GpuPackage) -> str:
        return f"{package.name} {self._pins[package.name]}"

    def _severity(self, package: GpuPackage) -> Severity:
        return "error" if package.is_for_gpu and package.rule in self._asked and self._target.gpus else "warning"

    def _misfit(self, package: GpuPackage) -> Finding | None:
        if package.is_optional and self._target.vendor != "nvidia":
            return None
        obstacle = cuda_misfit(self._knowledge, self._use(package), self._target)
        if obstacle is None:
            return None
        cause = f"{self._subject(package)} {obstacle}" + (", so it runs only on the CPU" * package.is_optional)
        line = next(other_lines(self._knowledge, package.front, self._target), None)
        fix = f"use {line}" if line else f"use a release of {package.name} that fits, as `accelres lock` chooses"
        return Finding(package.rule, self._severity(package), cause, fix)

    def _clash(self, package: GpuPackage) -> Finding | None:
        """Report a package that opens another cuDNN than the one present.

        One that requires it is an overlap instead.
        """
        use = self._use(package)
        may_run = self._target.vendor == "nvidia" or (package.is_for_gpu and not self._target.gpus)
        if not (may_run and package.opens(use, self._target)):
            return None
        others = {f"{TORCH} {self._build}": self._torch}
        for name, cuda in cudnn_wheels(self._knowledge).items():
            if name in self._pins:
                others[f"{name} {self._pins[name]}"] = CudaUse(cuda, next(iter(numbers(self._pins[name])), None))
        other = next((name for name in others if use.clashes_with(others[name])), None)
        if other is None:
            return None
        cause = f"{self._subject(package)} uses {use}, but {other} is for {others[other]}"
        fix = f"use releases for one CUDA; if the system supplies {use}, say --ignore-rule {package.rule}"
        return Finding(package.rule, self._severity(package), cause, fix)

    def _doubt(self, package: GpuPackage) -> Finding | None:
        arch = self._use(package).fails_on
        if not any(gpu.arch == arch for gpu in self._target.gpus):
            return None
        cause = f"{self._subject(package)} has no kernels for {arch}, and is reported to fail there despite its PTX"
        return Finding(package.rule, "warning", cause, "try a newer release, or your vendor's build")

    def _missing(self, package: GpuPackage, excluded: Collection[str]) -> Finding | None:
        use, present = self._use(package), {*self._pins, *excluded}
        missing = missing_libraries(package, use, self._target, present, self._torch)
        if not missing or self._target.vendor != "nvidia":
            return None
        files = ", ".join(library.file for library in missing)
        cause = f"on the GPU, {self._subject(package)} opens {files}, which none of the packages here has"
        names = ", ".join(library.requirement.name for library in missing)
        return Finding(package.rule, "warning", cause, f"unless the system has CUDA {use.cuda}, add {names}")

    def _on_cpu(self, package: GpuPackage) -> Finding | None:
        version, target = self._pins[package.name], self._target
        has_own_build = any(has_label(pin) for name, pin in self._pins.items() if name.startswith(package.name))
        if package.rule not in self._asked or package.is_signed_by(self._pins) is not False or has_own_build:
            return None
        line = self._gpu_line(package) if target.vendor == "nvidia" else package.line_for(target.vendor or "")
        if line is None:
            return None
        cause = f"{package.name} {version} lacks its GPU extra, so it will not use the {target.gpus[0]}"
        if any(extra.like == package.name for extra in package.extras):
            cause += ", unless the system has its CUDA libraries"
        return Finding(package.rule, "warning", cause, f"ask for {line}")

    def _gpu_line(self, package: GpuPackage) -> str | None:
        """Return the requirement with the extra that best suits the target and torch, or None if it needs none."""
        version, target, fitting = self._pins[package.name], self._target, []
        for extra in package.extras:
            use = GpuPackage(self._knowledge, package.name, [extra.name]).use(version, target.platform)
            if extra.like == package.name and use.cuda and use.cuda in (self._torch.cuda, *self._toolkit):
                return None
            if matches(f">={extra.since}", version) and use.cuda in fitting_majors(self._knowledge, target):
                fitting.append(((use.cuda == self._torch.cuda, use.cuda), extra.name))
        return f"{package.name}[{max(fitting, key=lambda each: each[0])[1]}]" if fitting else None

    @property
    def _toolkit(self) -> tuple[int, ...]:
        return numbers(self._target.cuda_toolkit or "")[:1]

    def _cudnn_floor(self) -> Iterator[tuple[str, Finding]]:
        if cap := cudnn_cap(self._knowledge, self._target):
            specifier, obstacle = cap
            for name in cudnn_wheels(self._knowledge):
                if name in self._pins and not matches(specifier, self._pins[name]):
                    change = VersionChange(name, specifier)
                    cause = f"{name} {self._pins[name]} {obstacle}"
                    yield name, Finding(CUDNN_FLOOR, "warning", cause, f"use {change}", change=change)
