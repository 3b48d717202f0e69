"""`accelres pip`: run pip with torch protected."""

from accelres.cli.wrapper import wrap


def run_raw(words: list[str]) -> int:
    return wrap("pip", words)
