"""Every expected failure, each with the exit code that it ends in."""

from accelres.model.finding import Place


class AccelresError(Exception):
    """A failure with a cause (`message`), a next step (`hint`) and, if known, where it lies (`place`)."""

    exit_code = 3

    def __init__(self, message: str, hint: str | None = None, place: object = None) -> None:
        self.message = message
        self.hint = hint
        self.place = place if place is None or isinstance(place, Place) else Place(str(place))
        super().__init__(f"{self.place}: {message}" if self.place else message)


class RefusalError(AccelresError):
    """The request is understood, but carrying it out would break a promise."""

    exit_code = 1


class ConflictError(RefusalError):
    """It is proved that no set of versions meets every demand."""


class InputError(AccelresError):
    """A file or an option is wrong."""

    exit_code = 2


class RemoteIncludeError(InputError):
    """A file includes another by URL. pip would read it, so the file is not at fault."""


class HostError(AccelresError):
    """This machine is in the way: a broken driver, a full disk, a missing tool."""


class NetworkError(AccelresError):
    """An index gave no usable answer. This is never a reason to try an older version."""


class UnreachableError(NetworkError):
    """An index cannot be reached at all, or a proxy answers in its place."""


class BadMetadataError(NetworkError):
    """A file arrived whole, but its metadata cannot be read."""


class NeedsBuildError(AccelresError):
    """An sdist reveals its requirements only by running its code."""


class UnbuiltError(NeedsBuildError):
    """The user has not allowed this package's build."""

    def __init__(self, package: str, message: str) -> None:
        super().__init__(message, f"add --build {package} to run its build code in isolation")
        self.package = package


class GaveUpError(AccelresError):
    """The search ran out of budget; a solution may still exist."""
