"""Which large packages the default reading takes on trust."""

import pytest
from kit.index import Wheel, serve

from accelres.knowledge.tables import bundled_tables
from accelres.verify.tested import LARGE_BYTES, TABLE

RECORD = next(each for each in bundled_tables().load(TABLE)["records"] if each["package"] == "sympy")
READ_BESIDE = f"{RECORD['beside']['mpmath'][0]}.0"


@pytest.mark.parametrize(
    ("mpmath", "uploaded", "is_followed"),
    [("90.0", "2026-01-01", True), ("90.0", "2024-01-01", False), (READ_BESIDE, "2026-01-01", False)],
    ids=["later", "earlier", "in-the-table"],
)
def test_a_large_dependency_is_followed_only_beside_what_it_cannot_have_met(project, mpmath, uploaded, is_followed):
    files = {
        "sympy/__init__.py": "from . import inner",
        "sympy/inner.py": "from mpmath import gone\n" + "#" * LARGE_BYTES,
    }
    wheels = [
        Wheel("app", "1", ["sympy"], files={"app/__init__.py": "import sympy"}, uploaded="2026-06-01"),
        Wheel("sympy", f"{RECORD['series']}.9", ["mpmath"], files=files, uploaded="2025-01-01"),
        Wheel("mpmath", mpmath, uploaded=uploaded),
    ]
    del project.env["ACCELRES_NO_VERIFY"]
    with serve({"simple": wheels}, json=True) as index:
        project.use_index(f"{index.url}/simple")
        project.write("requirements.in", "app")
        assert ("mpmath.gone" in project.run("lock --gpu none").expect(0).text) == is_followed
