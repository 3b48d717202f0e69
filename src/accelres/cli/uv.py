"""`accelres uv`."""

from __future__ import annotations

from accelres.cli.wrapper import wrap


def run_raw(words: list[str]) -> int:
    return wrap("uv", words)
