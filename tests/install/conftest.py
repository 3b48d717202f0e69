import sys

import pytest
from kit.environments import Venv, index_folders
from kit.index import serve

# The oldest that is supported, each one that treats build constraints in its own way, and the newest.
FETCHED_PIPS = ("23.2.1", "25.3", "26.2.1", "current")


def pytest_generate_tests(metafunc):
    """A test that takes `tool` runs with uv and the bundled pip, and in the live group with other pips."""
    if "tool" in metafunc.fixturenames:
        live = [pytest.param("pip", version, id=f"pip-{version}", marks=pytest.mark.live) for version in FETCHED_PIPS]
        quick = [pytest.param(tool, "bundled", id=tool) for tool in ("uv", "pip")]
        metafunc.parametrize(("tool", "pip_version"), quick + live)


@pytest.fixture
def venv(project, pip_folder, pip_version):
    if sys.platform != "linux":
        pytest.skip("the tiny torch builds stand for those of Linux")
    with serve(index_folders()) as server:
        yield Venv.create(project, server, pip_folder(pip_version))
