"""Lock a PyTorch stack for the hardware it will run on, and keep it that way."""

from collections.abc import Sequence

__all__ = ["__version__", "main"]
__version__ = "0.1.0"


def main(arguments: Sequence[str]) -> int:
    """Run a command as the command line would, and return its exit code."""
    from accelres.cli.main import run

    try:
        return run(arguments)
    except SystemExit as usage:
        return int(usage.code or 0)
