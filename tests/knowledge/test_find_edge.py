import sys
from pathlib import Path

from kit.index import Wheel, serve

SCRIPT = str(Path(__file__).parents[2] / "scripts" / "find_edge.py")


def test_both_ends_of_a_range_are_found(project):
    sources = {minor: f"LIMIT = {1 if minor < 11 else 2}" if 4 <= minor < 22 else "" for minor in range(30)}
    wheels = [Wheel("lib", f"1.{minor}", files={"lib/core.py": text}) for minor, text in sources.items()]
    with serve({"simple": wheels}) as index:
        project.use_index(f"{index.url}/simple")
        outcome = project.call(sys.executable, SCRIPT, "lib", "lib/*.py", r"LIMIT = (\d)", "--cache-dir", "cache")
    assert outcome.expect(0).out.splitlines() == [
        "1.0 to 1.3: not found",
        "1.4 to 1.10: found '1'",
        "1.11 to 1.21: found '2'",
        "1.22 to 1.29: not found",
    ]
