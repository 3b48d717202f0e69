"""Describe a failed run from its output: where it stopped, and which names it could not find."""

import re
from typing import Literal, NamedTuple

from accelres.support.text import without_colour
from accelres.support.tracebacks import StackFrame, last_error, plain_lines

_NAMED_MODULE = re.compile(r"(?:from|module|module named) '([\w.]+)'|(?:site|dist)-packages[/\\]([\w/\\]+)")
_NAMED_DEFINITION = re.compile(
    r"'(\w+)' (?:object )?has no attribute|(\w+)(?:\.\w+)?\(\) (?:got|missing|takes)|abstract class (\w+)"
)
_LINES_SHOWN = 20
_FORWARDING = re.compile(r"\*\w+, \*\*\w+\)")
# pytest does not always print a frame's source beside it, so torch's wrappers are also known by name.
_WRAPPERS = (
    "torch.nn.modules.module",
    "torch.utils._contextlib",
    "torch.autograd.grad_mode",
    "torch.amp.autocast_mode",
)

Movement = Literal["same", "earlier", "later", "other"]


class RunFailure(NamedTuple):
    status: int | None
    """The exit status, or None if the run met its time limit."""
    output: str
    frames: tuple[StackFrame, ...]
    """The frames of the user's code and of packages, outermost first."""
    errors: tuple[str, ...]
    """The line of the last exception, followed by those of its causes."""
    ending: str
    """The last two tracebacks as plain text, or the last lines if there is no exception."""

    @classmethod
    def read(cls, status: int | None, output: str) -> "RunFailure":
        lines = plain_lines(output.rstrip())
        chain = last_error(lines)
        ending = chain.text if chain.errors else "\n".join(lines[-_LINES_SHOWN:])
        return cls(status, without_colour(output), frames=chain.frames, errors=chain.errors, ending=ending)

    @property
    def summary(self) -> str:
        """Describe the failure in one line, without the paths of this machine."""
        if self.status is None:
            return "it did not finish in time"
        if not self.errors:
            return f"it was killed by signal {-self.status}" if self.status < 0 else f"it exited with {self.status}"
        line = re.sub(r" \((?:/|[A-Z]:\\)[^)]*\)", "", re.sub(r" *\n+", " ", self.errors[-1]))
        return re.sub(r"(?<![\w:/])(?:/|[A-Z]:\\)(?:[^\s/\\]+[/\\])+", "", line).strip()[:200]

    @property
    def last_call(self) -> tuple[StackFrame, ...]:
        """Return the frames below the user's innermost one, without wrappers that only passed a call on.

        The frames above it only called the user's code back.
        """
        start = max((i for i, frame in enumerate(self.frames, 1) if frame.is_the_users), default=0)
        below = self.frames[start:]
        if start and self.frames[start - 1].text.startswith('File "'):
            # After a worker's traceback, pytest prints the frame that raised its error again.
            below = tuple(frame for frame in below if frame.text.startswith('File "'))
        return tuple(frame for frame in below if not _only_forwards(frame))

    @property
    def tail(self) -> str:
        return "\n".join(self.output.rstrip().splitlines()[-_LINES_SHOWN:])

    @property
    def missing_module(self) -> str | None:
        return next(reversed(re.findall(r"No module named '?([\w.]+)", self.ending)), None)

    @property
    def named_modules(self) -> list[str]:
        """Return the modules that the error's message names, which often appear in no frame."""
        found = _NAMED_MODULE.findall("\n".join(reversed(self.errors)))
        return [module or re.sub(r"[/\\]", ".", path) for module, path in found]

    @property
    def named_definition(self) -> str | None:
        """Return the class or function that was used in a way that it no longer allows."""
        match = _NAMED_DEFINITION.search("\n".join(reversed(self.errors)))
        return next(filter(None, match.groups())) if match else None

    @property
    def words(self) -> list[str]:
        """Return the words of the error's message, one of which may name a package."""
        message = self.ending[max(0, self.ending.rfind(self.errors[0])) :] if self.errors else self.ending
        return re.findall(r"[a-z][\w-]+", f"{' '.join(self.errors)} {message[:2000]}".lower())

    @property
    def is_the_users_own(self) -> bool:
        """Tell whether the fault is in the user's own code or command, so that no change of version can cure it."""
        is_slip = self.summary.startswith(("SyntaxError", "IndentationError", "TabError", "NameError"))
        is_not_run = self.status in (126, 127) or "can't open file" in self.output
        return (is_slip or is_not_run) and all(frame.is_the_users for frame in self.frames)

    @property
    def identity(self) -> tuple[str, str | None]:
        """Return a key that stays the same when one fault recurs under different versions."""
        innermost = next((frame.top for frame in reversed(self.frames) if not frame.is_the_users), None)
        return re.sub(r"0x[0-9a-f]+|\d+", "", self.summary), innermost

    def movement_from(self, before: "RunFailure") -> Movement:
        """Tell whether this run got further than an earlier one.

        Only the lines of the user's own files are compared, since those of a package shift between its releases.
        """
        for now, then in zip(self.frames, before.frames, strict=False):
            if not now.is_the_users or now.path != then.path:
                break
            if now.line != then.line:
                return "later" if now.line > then.line else "earlier"
        return "same" if self.identity == before.identity else "other"


def _only_forwards(frame: StackFrame) -> bool:
    source = frame.text.split("\n")[1:2]
    return frame.module in _WRAPPERS or any(map(_FORWARDING.search, source))
