"""`accelres uv`: run uv with torch protected."""

from accelres.cli.wrapper import wrap


def run_raw(words: list[str]) -> int:
    return wrap("uv", words)
