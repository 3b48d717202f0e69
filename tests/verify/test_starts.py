"""Where the analysis starts, and so which breaks are errors."""

import pytest
from kit.sites import package, report_of, site_of

from accelres.verify.files.program import Program
from accelres.verify.files.site import Site

BASE = "def make(new=0): ..."
LIBRARY = {
    "lib/__init__.py": "def run(fast=False):\n    import base\n    if not fast:\n        base.gone",
    "lib/extra.py": "from base import gone",
}


def user_errors(folder, files):
    for name, text in ({"main.py": files} if isinstance(files, str) else files).items():
        (folder / name).write_text(text)
    plain = site_of(package("lib", LIBRARY), package("base", BASE))
    site = Site(plain.distributions.values(), plain.target, program=Program([str(folder)]))
    return [(fault.importer, fault.missing) for fault in report_of(site).breaks if fault.is_error]


@pytest.mark.parametrize(
    ("code", "found"),
    [
        ("import lib\nlib.run()", ("lib", "base.gone")),
        ("import lib.extra", ("lib", "base.gone")),
        ("import lib\ndef main():\n    lib.run()\nif __name__ == '__main__':\n    main()", ("lib", "base.gone")),
        ("import base\nclass Model:\n    def step(self):\n        base.make(old=1)", ("your code", "make")),
        ("import pytest\nfrom base import gone", ("your code", "base.gone")),
    ],
)
def test_a_break_on_the_users_path_is_an_error(tmp_path, code, found):
    assert user_errors(tmp_path, code) == [found]


@pytest.mark.parametrize(
    "files",
    [
        "import lib",
        "import lib\nlib.run(fast=True)",
        "import lib, sys\nlib.run(fast=sys.argv[1])",
        "try:\n    import lib.extra\nexcept ImportError:\n    pass",
        "import base, sys\ndef old():\n    base.gone\nif sys.argv[1]:\n    old()",
        "import base\nbase.gone = 1\nimport lib.extra",
        "import not_locked",
        "def broken(:",
        {"main.py": "from base import gone", "base.py": "gone = 1"},
        {"main.py": "import sys\nif sys.argv[1]:\n    import legacy", "legacy.py": "from base import gone"},
    ],
)
def test_code_that_may_well_run_raises_no_error(tmp_path, files):
    assert user_errors(tmp_path, files) == []


HOOK = """
import importlib
__all__ = ["framework"]
def __getattr__(name):
    if name in __all__:
        return importlib.import_module("." + name, __name__)
    raise AttributeError(name)
"""


@pytest.mark.parametrize(
    ("files", "is_error"),
    [
        ({"lib/__init__.py": HOOK}, True),
        ({"lib/__init__.py": "def load():\n    from .framework import Model\n    return Model"}, True),
        ({"lib.dist-info/entry_points.txt": "[console_scripts]\nlib = lib.framework:main\n"}, True),
        ({"lib.dist-info/entry_points.txt": "[console_scripts]\nlib = lib.framework:main [cli]\n"}, False),
        ({"lib/__init__.py": HOOK, "lib/framework.py": "from base import gone\nimport optional"}, False),
        ({"lib/__init__.py": "def _load():\n    from . import framework"}, False),
        ({}, False),
    ],
    ids=["hook", "function", "command", "optional command", "optional feature", "private", "unreached"],
)
def test_a_main_entry_point_that_loads_lazily_is_an_error(files, is_error):
    library = package("lib", {"lib/__init__.py": "", "lib/framework.py": "from base import gone"} | files)
    [fault] = report_of(site_of(library, package("base", BASE)), ["lib"]).breaks
    assert (fault.missing, fault.is_error) == ("base.gone", is_error)
