"""The table of options. The parsers, the variables, `[tool.accelres]` and the reference page all come from it."""

from collections.abc import Mapping
from pathlib import Path
from types import MappingProxyType
from typing import Annotated, Any, Literal, NamedTuple

from accelres.model.options import Option, Origin, Trait

PYTORCH_INDEX = "https://download.pytorch.org/whl"

_PROJECT = "add remove sync run"
_INSTALLING = f"{_PROJECT} install"
_LOCKING = f"{_PROJECT} lock"
_SOLVING = f"{_LOCKING} why export"
_JUDGING = f"{_SOLVING} check pip"
_FETCHING = f"{_SOLVING} install download verify audit tree"
_TARGETING = f"{_SOLVING} detect doctor"
_ON_HARDWARE = f"{_TARGETING} install pip"


class Settings(NamedTuple):
    """The value of every option, after the flags, the variables, pyproject.toml and the lock are merged."""

    # The formatter would spread each entry over ten lines.
    # fmt: off

    sources: Annotated[tuple[str, ...], Option(
        "lock", "SOURCE", "requirements files, pyproject.toml, or - for stdin",
        "", Trait.PATH | Trait.RECORDED | Trait.FILES)] = ()
    output_file: Annotated[str | None, Option(
        "lock", "FILE", "the lock (default: requirements.lock); pylock*.toml selects PEP 751",
        _LOCKING, Trait.PATH | Trait.WRITTEN | Trait.FILES, aliases=("-o",))] = None
    constraint: Annotated[tuple[str, ...], Option(
        "lock", "FILE", "bounds that apply if a package is needed",
        f"{_LOCKING} why", Trait.PATH | Trait.RECORDED | Trait.ADDITIVE, aliases=("-c", "--constraints"))] = ()
    override: Annotated[tuple[str, ...], Option(
        "lock", "FILE", "requirements that replace what packages declare",
        f"{_LOCKING} why", Trait.PATH | Trait.RECORDED | Trait.ADDITIVE, aliases=("--overrides",))] = ()
    exclude: Annotated[tuple[str, ...], Option(
        "lock", "NAME", "leave this package out, whoever needs it",
        f"{_LOCKING} why", Trait.RECORDED | Trait.ADDITIVE)] = ()
    resolution: Annotated[str, Option(
        "lock", "STRATEGY", "period (the default): old pins and old code date the packages; or highest",
        _LOCKING, Trait.RECORDED, choices=("period", "highest"))] = "period"
    as_of: Annotated[str | None, Option(
        "lock", "DATE", "prefer the releases of this day (default: the date of the project's code, if that is old)",
        _SOLVING, Trait.RECORDED)] = None
    cooldown: Annotated[int, Option(
        "lock", "DAYS", "prefer releases that are this old (default: 7); 0 takes the newest", f"{_SOLVING} pip")] = 7
    resolver: Annotated[str, Option(
        "lock", "ENGINE", "accelres (the default, which proves conflicts) or resolvelib",
        _LOCKING, Trait.RECORDED, choices=("accelres", "resolvelib"))] = "accelres"
    upgrade: Annotated[bool, Option(
        "lock", "", "ignore the existing pins",
        f"{_LOCKING} export", Trait.RELOCKS | Trait.FILES, aliases=("-U",))] = False
    upgrade_package: Annotated[tuple[str, ...], Option(
        "lock", "NAME", "ignore this package's existing pin",
        f"{_LOCKING} export", Trait.RELOCKS | Trait.FILES, aliases=("-P",))] = ()
    no_hashes: Annotated[bool, Option(
        "lock", "", "write no hashes", _LOCKING, Trait.RECORDED, opposite="require_hashes")] = False
    require_hashes: Annotated[bool, Option(
        "lock", "", "fail rather than go without hashes",
        f"{_LOCKING} install download pip", Trait.RECORDED, opposite="no_hashes")] = False
    same_torch: Annotated[bool, Option(
        "lock", "", "give every profile the newest torch release that fits them all", _LOCKING, Trait.RECORDED)] = False
    forget: Annotated[tuple[str, ...], Option(
        "lock", "OPTION", "drop an option that the lock recorded", _LOCKING, Trait.RELOCKS | Trait.FLAG_ONLY)] = ()

    gpu: Annotated[tuple[str, ...], Option(
        "target", "GPU", "h100, 'RTX 5090', mi250, sm_90, gfx90a, xpu, apple, none or auto; repeat for a mixed fleet",
        _ON_HARDWARE, Trait.TARGET | Trait.HARDWARE)] = ()
    driver: Annotated[str | None, Option(
        "target", "VERSION", "the NVIDIA driver there; of several, the oldest counts (default: a current one)",
        _ON_HARDWARE, Trait.TARGET | Trait.HARDWARE | Trait.OLDEST)] = None
    cuda_compat: Annotated[str | None, Option(
        "target", "VERSION", "the CUDA version of a forward-compatibility package there",
        _ON_HARDWARE, Trait.TARGET | Trait.HARDWARE | Trait.OLDEST)] = None
    rocm: Annotated[str | None, Option(
        "target", "VERSION", "the ROCm version there",
        _ON_HARDWARE, Trait.TARGET | Trait.HARDWARE | Trait.OLDEST)] = None
    cuda_toolkit: Annotated[str | None, Option(
        "target", "VERSION", "the CUDA toolkit that will compile extensions",
        f"{_TARGETING} verify pip", Trait.TARGET)] = None
    python: Annotated[str | None, Option(
        "target", "PATH", "the interpreter or environment to use",
        f"{_TARGETING} install verify guard audit", Trait.PROGRAM, aliases=("-p",))] = None
    python_version: Annotated[str | None, Option(
        "target", "VERSION", "the target's Python, such as 3.12, or auto for one that has the wheels",
        f"{_TARGETING} verify", Trait.TARGET)] = None
    python_platform: Annotated[str | None, Option(
        "target", "PLATFORM", "linux, macos, windows, x86_64-manylinux_2_31 or another of uv's names",
        f"{_TARGETING} verify", Trait.TARGET)] = None
    profile: Annotated[tuple[str, ...], Option(
        "target", "NAME|FILE", "a table in pyproject.toml, a saved profile, or pasted nvidia-smi output",
        f"{_ON_HARDWARE} download verify audit tree", Trait.NAME_OR_PATH)] = ()

    torch_backend: Annotated[str, Option(
        "torch", "BACKEND", "auto, pypi, cpu, cu126, rocm6.4, xpu, ...", f"{_SOLVING} pip", Trait.RECORDED)] = "auto"
    torch_channel: Annotated[str, Option(
        "torch", "CHANNEL", "stable, test or nightly",
        f"{_SOLVING} pip", Trait.RECORDED, choices=("stable", "test", "nightly"))] = "stable"
    torch_index_url: Annotated[str, Option(
        "torch", "URL", "a mirror of the PyTorch index: its root, or a template with {backend}",
        f"{_FETCHING} guard pip doctor", Trait.RECORDED | Trait.ADDRESS | Trait.FETCH)] = PYTORCH_INDEX
    keep_torch: Annotated[bool, Option(
        "torch", "", "resolve around the installed torch", f"{_SOLVING} pip", Trait.RECORDED)] = False
    allow_torch_change: Annotated[bool, Option(
        "torch", "", "consent to lowering or switching torch", f"{_SOLVING} install pip audit doctor",
        Trait.CONSENT)] = False

    feature: Annotated[tuple[str, ...], Option(
        "knowledge", "NAME", "something the code needs, such as fsdp2 (see `accelres db list`)",
        f"{_JUDGING} doctor", Trait.RECORDED | Trait.ADDITIVE)] = ()
    scan: Annotated[tuple[str, ...], Option(
        "knowledge", "PATH", "code whose use of torch bounds its version",
        f"{_JUDGING} verify", Trait.PATH | Trait.RECORDED, opposite="no_scan")] = ()
    no_scan: Annotated[bool, Option(
        "knowledge", "", "read no code", f"{_JUDGING} verify", Trait.RECORDED, opposite="scan")] = False
    rules: Annotated[tuple[str, ...], Option(
        "knowledge", "FILE", "more rules", f"{_JUDGING} verify doctor db", Trait.PATH | Trait.RECORDED)] = ()
    ignore_rule: Annotated[tuple[str, ...], Option(
        "knowledge", "ID", "lift one rule", f"{_JUDGING} verify doctor db", Trait.RECORDED)] = ()
    no_rules: Annotated[bool, Option(
        "knowledge", "", "go by published metadata only", f"{_JUDGING} verify doctor", Trait.RECORDED)] = False
    verify: Annotated[bool, Option(
        "knowledge", "", "read every locked wheel, and refuse a lock that would not import",
        _SOLVING, Trait.RELOCKS, opposite="no_verify")] = False
    no_verify: Annotated[bool, Option(
        "knowledge", "", "read no wheel's code", _SOLVING, opposite="verify")] = False
    advisories: Annotated[str | None, Option(
        "knowledge", "PATH|URL", "known vulnerabilities: a folder or a zip of OSV records, or an API like OSV's",
        f"{_LOCKING} why audit", Trait.PATH | Trait.ADDRESS | Trait.FETCH)] = None
    ignore_vuln: Annotated[tuple[str, ...], Option(
        "knowledge", "ID", "pass over this vulnerability, named by any of its ids",
        f"{_LOCKING} why audit", Trait.ADDITIVE)] = ()

    index_url: Annotated[str | None, Option(
        "index", "URL", "the default index (default: the one your installer uses)",
        f"{_FETCHING} doctor", Trait.RECORDED | Trait.ADDRESS | Trait.FETCH, aliases=("-i", "--default-index"))] = None
    extra_index_url: Annotated[tuple[str, ...], Option(
        "index", "URL", "an index that is asked before the default one",
        f"{_FETCHING} doctor", Trait.RECORDED | Trait.ADDRESS | Trait.FETCH)] = ()
    find_links: Annotated[tuple[str, ...], Option(
        "index", "URL|DIR", "a flat page or folder of files",
        f"{_FETCHING} doctor", Trait.PATH | Trait.RECORDED | Trait.ADDRESS | Trait.FETCH, aliases=("-f",))] = ()
    exclude_newer: Annotated[str | None, Option(
        "index", "DATE", "ignore files uploaded after this date or time, or within a duration such as '7 days'",
        f"{_SOLVING} install download verify pip doctor", Trait.RECORDED)] = None
    exclude_newer_package: Annotated[tuple[str, ...], Option(
        "index", "NAME=DATE", "another such limit for one package, or NAME=false for none",
        f"{_SOLVING} install download verify pip", Trait.RECORDED)] = ()
    pre: Annotated[bool, Option(
        "index", "", "allow pre-releases of the listed packages and torch's family",
        f"{_SOLVING} pip", Trait.RECORDED)] = False
    offline: Annotated[bool, Option(
        "index", "", "use only the cache", f"{_FETCHING} guard doctor pip", Trait.FETCH)] = False
    refresh: Annotated[bool, Option(
        "index", "", "ask the indexes again instead of believing cached pages", f"{_FETCHING} guard")] = False
    trusted_host: Annotated[tuple[str, ...], Option(
        "index", "HOST", "do not check the certificate of this HOST or HOST:PORT",
        f"{_FETCHING} guard", Trait.ADDRESS | Trait.FETCH, aliases=("--allow-insecure-host",))] = ()
    cache_dir: Annotated[str | None, Option(
        "index", "DIR", "where to cache",
        f"{_FETCHING} guard doctor cache", Trait.PATH | Trait.WRITTEN | Trait.FETCH)] = None
    build: Annotated[tuple[str, ...], Option(
        "index", "NAME", "build this sdist in isolation to learn its requirements",
        f"{_SOLVING} download pip", Trait.RECORDED | Trait.CONSENT)] = ()
    prebuilt: Annotated[tuple[str, ...], Option(
        "index", "SOURCE", "take wheels that PyPI lacks from `publishers` or `astral`, and trust their files",
        f"{_SOLVING} pip", Trait.RECORDED)] = ()
    prebuilt_mirror: Annotated[str | None, Option(
        "index", "URL", "fetch https://HOST/PATH of those sources as URL/HOST/PATH",
        f"{_FETCHING} pip", Trait.RECORDED | Trait.ADDRESS | Trait.FETCH)] = None
    only_binary: Annotated[tuple[str, ...], Option(
        "index", "NAME", "take no sdist of this package, or of :all:", _SOLVING, Trait.RECORDED)] = ()

    extra: Annotated[tuple[str, ...], Option(
        "parts", "NAME", "an extra of the project",
        "lock why export sync run", Trait.RECORDED | Trait.ADDITIVE | Trait.FILES)] = ()
    group: Annotated[tuple[str, ...], Option(
        "parts", "NAME", "a dependency group of the project",
        "lock why export sync run", Trait.RECORDED | Trait.ADDITIVE | Trait.FILES)] = ()
    all_groups: Annotated[bool, Option(
        "parts", "", "take every dependency group", "sync run export", Trait.FLAG_ONLY)] = False
    all_extras: Annotated[bool, Option(
        "parts", "", "take every extra", "sync run export", Trait.FLAG_ONLY)] = False
    package: Annotated[tuple[str, ...], Option(
        "parts", "NAME", "take this member of the workspace", f"{_PROJECT} export", Trait.FLAG_ONLY)] = ()
    all_packages: Annotated[bool, Option(
        "parts", "", "take every member of the workspace", "sync run export", Trait.FLAG_ONLY)] = False
    no_default_groups: Annotated[bool, Option(
        "parts", "", "leave out the default groups", "lock sync run export", Trait.FLAG_ONLY)] = False
    no_dev: Annotated[bool, Option(
        "parts", "", "leave out the dev group", f"{_INSTALLING} download export tree")] = False
    no_group: Annotated[tuple[str, ...], Option(
        "parts", "NAME", "leave out this dependency group", f"{_INSTALLING} download export tree")] = ()
    only_group: Annotated[tuple[str, ...], Option(
        "parts", "NAME", "take this dependency group, without the project and its own dependencies",
        f"{_INSTALLING} download export tree")] = ()
    no_extra: Annotated[tuple[str, ...], Option(
        "parts", "NAME", "leave out this extra", f"{_INSTALLING} download export tree")] = ()
    no_emit_local: Annotated[bool, Option(
        "parts", "", "leave out the packages that are paths on this disk", "export", Trait.FLAG_ONLY)] = False

    locked: Annotated[bool, Option(
        "freshness", "", "refuse a lock that is missing or stale, instead of locking", _PROJECT, Trait.FETCH)] = False
    frozen: Annotated[bool, Option(
        "freshness", "", "take the lock as it is, without checking it", _PROJECT)] = False
    no_sync: Annotated[bool, Option(
        "freshness", "", "leave the environment as it is", _PROJECT)] = False

    active: Annotated[bool, Option(
        "environment", "", "use the active environment instead of .venv", _PROJECT, Trait.FLAG_ONLY)] = False
    system: Annotated[bool, Option(
        "environment", "", "use the first Python on PATH that is in no venv", _INSTALLING, Trait.FLAG_ONLY)] = False
    break_system_packages: Annotated[bool, Option(
        "environment", "", "allow a Python that the system manages",
        f"{_INSTALLING} doctor", Trait.CONSENT | Trait.FETCH | Trait.FLAG_ONLY)] = False
    installer: Annotated[str, Option(
        "environment", "TOOL", "what unpacks the files: uv (the default) or pip",
        _INSTALLING, Trait.FETCH | Trait.FLAG_ONLY, choices=("uv", "pip"))] = "uv"
    exact: Annotated[bool, Option(
        "environment", "", "remove packages that the lock does not list",
        _INSTALLING, Trait.REINSTALLS | Trait.FLAG_ONLY)] = False
    inexact: Annotated[bool, Option(
        "environment", "", "keep packages that the lock does not list", "sync remove", Trait.FLAG_ONLY)] = False
    dry_run: Annotated[bool, Option(
        "environment", "", "show what would change, and change nothing", "install sync doctor",
        Trait.FLAG_ONLY)] = False
    no_index: Annotated[bool, Option(
        "environment", "", "never lock, and take every file from --find-links, as `download` filled it",
        "install sync run", Trait.FETCH | Trait.FLAG_ONLY)] = False
    no_install_project: Annotated[bool, Option(
        "environment", "", "install only the project's dependencies", _PROJECT, Trait.FLAG_ONLY)] = False
    no_install_workspace: Annotated[bool, Option(
        "environment", "", "install neither the project nor a member of its workspace",
        _INSTALLING, Trait.FLAG_ONLY)] = False
    no_install_local: Annotated[bool, Option(
        "environment", "", "install no package that is a path on this disk", _INSTALLING, Trait.FLAG_ONLY)] = False
    no_editable: Annotated[bool, Option(
        "environment", "", "install copies of the project and of other editable folders",
        _INSTALLING, Trait.FLAG_ONLY)] = False
    no_guard: Annotated[bool, Option(
        "environment", "", "do not arm the guard", _INSTALLING, Trait.FLAG_ONLY)] = False
    reinstall: Annotated[bool, Option(
        "environment", "", "install every package again", _INSTALLING, Trait.REINSTALLS | Trait.FLAG_ONLY)] = False
    reinstall_package: Annotated[tuple[str, ...], Option(
        "environment", "NAME", "install (and build) this one again",
        _INSTALLING, Trait.REINSTALLS | Trait.FLAG_ONLY)] = ()

    test: Annotated[str | None, Option(
        "test", "COMMAND", "the command that a bare --test runs; setting it runs nothing", "")] = None
    test_timeout: Annotated[int, Option(
        "test", "SECONDS", "the time limit of one run of --test (default: 600)", "lock add remove sync")] = 600
    test_runs: Annotated[int, Option(
        "test", "NUMBER", "how many runs the search for a lock that passes may take (default: 40)",
        "lock add remove sync")] = 40
    # fmt: on

    root: Path = Path()
    """The project's folder, relative to the working directory."""
    origins: Mapping[str, Origin] = MappingProxyType({})
    """The layer that each option came from, unless it has its default."""
    auto_python: Literal["", "asked", "default"] = ""
    """Whether the lock chooses its Python: because `--python-version auto` asks, or since nothing names one."""
    inline_rules: Mapping[str, Any] = MappingProxyType({})
    """The table `[tool.accelres.knowledge]`."""

    @property
    def typed(self) -> set[str]:
        """The options that were given on the command line."""
        return {name for name, origin in self.origins.items() if origin == "flag"}

    def is_from_user(self, name: str) -> bool:
        """Tell whether a flag or a variable set the option, rather than a file that came with the project."""
        return self.origins.get(name) in ("flag", "variable")

    def is_from_variable(self, name: str) -> bool:
        return self.origins.get(name) == "variable"

    def has_any(self, trait: Trait) -> bool:
        """Tell whether any option with this trait is set."""
        return any(getattr(self, name) for name in options_with(trait))


OPTIONS: Mapping[str, Option] = {
    name: kind.__metadata__[0] for name, kind in Settings.__annotations__.items() if hasattr(kind, "__metadata__")
}
DEFAULTS: Mapping[str, Any] = {name: Settings._field_defaults[name] for name in OPTIONS}


def options_with(traits: Trait) -> tuple[str, ...]:
    """Return the names of the options that have any of these traits."""
    return tuple(name for name, option in OPTIONS.items() if option.traits & traits)


def shaping_options() -> set[str]:
    """Return the names of the options that can change what a lock holds."""
    return {name for name, option in OPTIONS.items() if option.shapes_lock}
