"""Every option that commands share, after flags, environment, pyproject.toml and the lock are merged."""

from typing import NamedTuple

PYTORCH_INDEX = "https://download.pytorch.org/whl"
FLEET_FIELDS = ("driver", "cuda_compat", "rocm")
"""These may be given several times, once for each kind of machine. The oldest version counts."""


class Settings(NamedTuple):
    """A field is named after its option: `--torch-backend`, `ACCELRES_TORCH_BACKEND`, `torch-backend`."""

    sources: tuple[str, ...] = ()

    gpu: tuple[str, ...] = ()
    driver: str | None = None
    cuda_compat: str | None = None
    rocm: str | None = None
    cuda_toolkit: str | None = None
    python: str | None = None
    python_version: str | None = None
    python_platform: str | None = None
    profile: tuple[str, ...] = ()

    torch_backend: str = "auto"
    torch_channel: str = "stable"
    torch_index_url: str = PYTORCH_INDEX
    keep_torch: bool = False
    allow_torch_change: bool = False

    feature: tuple[str, ...] = ()
    scan: tuple[str, ...] = ()
    no_scan: bool = False
    rules: tuple[str, ...] = ()
    ignore_rule: tuple[str, ...] = ()
    no_rules: bool = False
    verify: bool = False

    index_url: str | None = None
    extra_index_url: tuple[str, ...] = ()
    find_links: tuple[str, ...] = ()
    exclude_newer: str | None = None
    pre: bool = False
    offline: bool = False
    refresh: bool = False
    trusted_host: tuple[str, ...] = ()
    cache_dir: str | None = None
    build: tuple[str, ...] = ()
    only_binary: tuple[str, ...] = ()
    prebuilt: tuple[str, ...] = ()
    prebuilt_mirror: str | None = None

    output_file: str | None = None
    constraint: tuple[str, ...] = ()
    override: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    extra: tuple[str, ...] = ()
    group: tuple[str, ...] = ()
    resolution: str = "period"
    resolver: str = "accelres"
    upgrade: bool = False
    upgrade_package: tuple[str, ...] = ()
    no_hashes: bool = False
    require_hashes: bool = False

    test: str | None = None
    """The command for `--test`. Setting it runs nothing."""
    test_timeout: str = "600"
    test_runs: str = "40"
    same_torch: bool = False

    no_dev: bool = False
    no_group: tuple[str, ...] = ()
    only_group: tuple[str, ...] = ()
    no_extra: tuple[str, ...] = ()
    locked: bool = False
    frozen: bool = False
    no_sync: bool = False
