import pytest
from kit.project import Project


@pytest.fixture
def project(tmp_path, request):
    folder = tmp_path / "project"
    folder.mkdir()
    return Project(folder, live=any(request.node.get_closest_marker(name) for name in ("live", "heavy")))
