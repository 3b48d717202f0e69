"""List the standard modules and constants of the target's Python, whichever Python runs accelres."""

import sys

from accelres.model.target import Target
from accelres.verify.imports.values import UNKNOWN, Value

# From each release's "What's New" (PEP 594 for 3.13, PEP 632 for distutils).
_DROPPED = {
    (3, 9): "_dummy_thread dummy_threading",
    (3, 10): "formatter parser symbol",
    (3, 11): "binhex",
    (3, 12): "asynchat asyncore distutils imp smtpd",
    (3, 13): "aifc audioop cgi cgitb chunk crypt imghdr lib2to3 mailcap msilib nis nntplib ossaudiodev pipes sndhdr "
    "spwd sunau telnetlib uu xdrlib",
}
_ADDED = {(3, 9): "graphlib zoneinfo", (3, 11): "tomllib", (3, 14): "annotationlib compression", (3, 15): "profiling"}

DROPPED_IN = {name: release for release, names in _DROPPED.items() for name in names.split()}
ADDED_IN = {name: release for release, names in _ADDED.items() for name in names.split()}


def is_standard(top: str, python: tuple[int, ...]) -> bool:
    if top in DROPPED_IN:
        return python < DROPPED_IN[top]
    if top in ADDED_IN:
        return python >= ADDED_IN[top]
    return top in sys.stdlib_module_names or top == "__main__"


def constants(target: Target) -> dict[str, Value]:
    markers = target.markers()
    micro = target.python_release[2] if len(target.python_release) > 2 else UNKNOWN
    return {
        "os.name": markers["os_name"],
        "sys.implementation.name": "cpython",
        "sys.platform": markers["sys_platform"],
        "sys.version_info": (*target.python_release[:2], micro, "final", 0),
        "typing.TYPE_CHECKING": False,
    }
