"""Why a version cannot be chosen. Causes are data: code looks at their kinds, and never at their words."""

from collections.abc import Mapping
from enum import Enum
from types import MappingProxyType
from typing import Literal, NamedTuple

from accelres.model.build import Backend
from accelres.model.demand import Demand
from accelres.model.finding import Place, VersionChange


class Reason(Enum):
    """What can be wrong with one release or build. Each text completes "foo 1.0 ..."."""

    # A build on a target.
    CANNOT_USE_GPU = "is built for {}, and cannot use the {}"
    NO_GPU = "is built for {}, and the target has no GPU"
    APPLE_ELSEWHERE = "can use an Apple GPU only on macOS"
    NO_KERNELS = "has no kernels for {}"
    DRIVER = "needs {}"
    ROCM_DRIVER = "is outside what the driver of ROCm {} runs (ROCm {})"
    SYSTEM_ROCM = "needs ROCm {} installed, and the target has {}"
    GLIBC = "needs glibc {} or newer"
    MACOS = "needs macOS {} or newer"
    ASSUMED = "{}, if it is built like {}"
    # A wheel beside a build of torch.
    OTHER_FAMILY = "is built for {} only, not for {}"
    OTHER_LABEL = "is built for {}, not {}"
    OTHER_CUDA = "needs a torch built for CUDA {}"
    OTHER_ABI = "needs a torch built with the {} ABI"
    OTHER_TOOLKIT = "needs a torch built for CUDA {}, as the target's toolkit is {} (--cuda-toolkit)"
    NO_LIBRARY_FOR_FAMILY = "has libraries for {} only, none for {}"
    NO_LIBRARY_FOR_VERSION = "has no library for {} {}"
    GOES_WITH = "goes with {}"
    PREBUILT_FOR = "is prebuilt for {}"
    # Another GPU package.
    CUDA_DRIVER = "uses CUDA {}, which needs {}"
    SHARES_CUDA = "uses {}, which {} must use too"
    # What is published.
    NO_EXTRA = "predates the extra [{}]"
    NOT_PREBUILT = "is not among the prebuilt wheels for this target"
    COMPILES = "would be compiled, which --prebuilt avoids"
    NOT_ON_TORCH_INDEX = "has no wheel on the PyTorch index for Python {} on {}"
    NOT_IN_CATALOGUE = "has no wheel in the catalogue for Python {} on {}"
    UNKNOWN_TO_CATALOGUE = "has requirements that the catalogue lacks"
    NO_BUILD = "has no {} build"
    NO_FITTING_BUILD = "has no {} build, and PyPI's wheel {}"
    PYTHON = "needs Python {}"
    NEEDS_BUILD = "states its requirements only when built (--build {})"
    BAD_METADATA = "has broken metadata"
    REQUIRES_URL = "requires {} from a URL, which only your own files may do"
    PREDATES = "predates support for {}"
    # Releases that are taken only when a requirement asks for them.
    YANKED = "is yanked"
    HIDDEN = "is on a later index than the first that has the package"
    PRERELEASE = "is a pre-release that nothing asks for"
    NO_WHEEL = "has no wheel for the target"


NO_FITTING_WHEEL = (Reason.NO_WHEEL, Reason.GLIBC, Reason.MACOS)


class Obstacle(NamedTuple):
    """A reason with its particulars."""

    reason: Reason
    details: tuple[object, ...] = ()

    def __str__(self) -> str:
        return self.reason.value.format(*self.details)


class Bound(NamedTuple):
    """A rule that `package`, if present, must match `needs` whenever every `when` package is present and matches."""

    id: str
    when: Mapping[str, str]
    package: str
    needs: str
    reason: str
    """Why the bound holds. For a line of code, it is the name that the line uses."""
    severity: Literal["error", "warning"] = "error"
    """Only an error is enforced."""
    backends: tuple[str, ...] = ()
    """Backends (`cu126`) or families (`rocm`); empty for all."""
    platforms: tuple[str, ...] = ()
    """Systems (`windows`) or platform keys (`linux_aarch64`); empty for all."""
    python: str = ""
    glibc: str = ""
    """The versions of glibc on which it holds; empty for all targets."""
    feature: str | None = None
    """The bound is enforced only with this feature. Without the feature it gives a warning that names it."""
    fix: str | None = None
    """The rule's own advice, which replaces the advice that the ranges give."""
    change: VersionChange | None = None
    """The change of version that `fix` recommends first, if any."""
    lacks_feature: bool = False
    """Whether it is a warning because `feature` was not named."""
    origin: Literal["rule", "feature", "code", "declared", "built-for"] = "rule"
    """Where the bound comes from. `declared` is a companion's own range of torch, and `built-for` a narrower one."""
    place: Place | None = None
    """Where the feature is named, or the line of code."""
    adds: bool = False
    """Whether `package` must be present as well, though no metadata requires it."""
    unless: Mapping[str, str] = MappingProxyType({})
    """Packages of which any one serves in place of the added package, if it is there already."""

    def holds_for(self, backend: Backend | None) -> bool:
        return covers(self.backends, backend)


def covers(backends: tuple[str, ...], backend: Backend | None) -> bool:
    """Whether a rule limited to `backends` applies. An unknown backend is covered only by an unlimited rule."""
    return not backends or (backend is not None and (str(backend) in backends or backend.family in backends))


CauseKind = Literal[
    "demand",  # the user asks for `other` within `specifier`
    "constraint",  # the user holds `other` within `specifier`, should it be needed
    "backend",  # an option or a line asks for `backend` of `package`, or for PyPI's builds if that is None
    "use",  # a feature or a line of code bounds `package`
    "dependency",  # `package` within `mask`, with `extra`, requires `other` within `specifier`
    "built-for",  # like a dependency, but known from a rule, and only if `other` is present
    "rule",  # a curated rule ties `package` to `other`
    "unusable",  # `package` within `mask` cannot be used, or not beside `other`
    "gated",  # like unusable, but only because nothing asked for those candidates
    "twins",  # `package` and `other` install the same files
    "family",  # `package` follows the build of `other`
]


class Cause(NamedTuple):
    """One fact in the proof that a version cannot be chosen."""

    kind: CauseKind
    package: str = ""
    mask: int = 0
    """The candidates of `package` that are meant, one bit each."""
    other: str = ""
    specifier: str = ""
    extra: str = ""
    rule: str | None = None
    place: Place | None = None
    demand: Demand | None = None
    bound: Bound | None = None
    obstacle: Obstacle | None = None
    backend: Backend | None = None
    versions: tuple[str, ...] = ()
    """The releases that are meant, oldest first. It replaces `mask` where they need not be candidates."""

    @property
    def reason(self) -> Reason | None:
        return self.obstacle.reason if self.obstacle else None
