import sys

import pytest
from kit.environments import Venv, index_folders, unpack_pip
from kit.index import serve

PYPROJECT = """[project]
name = "trainer"
version = "1"
dependencies = [
    "torch==2.2.1",  # as on the cluster
]

[project.optional-dependencies]
serve = ["app"]

[dependency-groups]
dev = ["helper"]
docs = ["numpy<2"]
"""


@pytest.fixture(scope="session")
def bundled_pip(tmp_path_factory):
    return unpack_pip(tmp_path_factory.mktemp("pip"), "bundled")


@pytest.fixture
def work(project, bundled_pip):
    """A project on a machine with no GPU. Its `.venv` is empty and not active."""
    if sys.platform != "linux":
        pytest.skip("the tiny torch builds stand for those of Linux")
    with serve(index_folders()) as server:
        venv = Venv.create(project, server, bundled_pip)
        del project.env["VIRTUAL_ENV"]
        project.env["ACCELRES_GPU"] = "none"
        project.write("pyproject.toml", PYPROJECT)
        yield venv
