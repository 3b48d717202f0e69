from functools import cache

import pytest
from kit.environments import unpack_pip
from kit.project import Project


@pytest.fixture
def project(tmp_path, request):
    folder = tmp_path / "project"
    folder.mkdir()
    return Project(folder, live=any(request.node.get_closest_marker(name) for name in ("live", "heavy")))


@pytest.fixture
def pip_version():
    return "bundled"


@pytest.fixture(scope="session")
def pip_folder(tmp_path_factory):
    return cache(lambda version: unpack_pip(tmp_path_factory.mktemp("pip"), version))
