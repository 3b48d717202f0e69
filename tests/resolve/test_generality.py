"""What is special about a package lives in accelerators/ and in the knowledge, never in the solver."""

import ast
import re
from pathlib import Path

from accelres import resolve
from accelres.knowledge.database import Knowledge

KNOWLEDGE = Knowledge.load()
KNOWN = {"torch", "triton", "jax", "tensorflow", *KNOWLEDGE.companions.names}
KNOWN |= {name for bound in KNOWLEDGE.bounds for name in (bound.package, *bound.when)}
# These are names of packages, and also plain words or the libraries that the solver is written with.
PLAIN_WORDS = {"evaluate", "packaging"}


def packages_named(source):
    """In identifiers, imports and strings, docstrings too."""
    words = set(re.findall(r"[a-z0-9]+", ast.unparse(ast.parse(source)).lower()))
    return words & KNOWN - PLAIN_WORDS


def test_the_solver_names_no_package():
    files = Path(resolve.__file__).parent.rglob("*.py")
    named = {file.name: packages_named(file.read_text(encoding="utf-8")) for file in files}
    assert "graph.py" in named
    assert {name: found for name, found in named.items() if found} == {}


def test_a_name_is_found_in_any_form():
    assert packages_named("from x import TORCH\nnumpy_floor = 'needs vllm'") == {"torch", "numpy", "vllm"}
