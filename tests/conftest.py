import os
import signal
from functools import cache

import pytest
from kit.environments import unpack_pip
from kit.project import Project


def pytest_configure():
    """Let the commands that tests start receive signals, even under `&` or nohup.

    A child inherits an ignored or blocked signal, but gets the default action for one that has a handler.
    """
    if os.name == "posix":
        sent = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1)
        for number in sent:
            if signal.getsignal(number) == signal.SIG_IGN:
                signal.signal(number, lambda *_: None)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, sent)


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


@pytest.fixture(autouse=True, scope="session")
def without_the_machines_limits(tmp_path_factory):
    """Keep the extra indexes and constraints of this machine's pip and uv from shaping in-process locks."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CONFIG_HOME", str(tmp_path_factory.mktemp("no-config")))
        for name in ("FIND_LINKS", "CONSTRAINT", "EXTRA_INDEX_URL"):
            patch.delenv(f"PIP_{name}", raising=False)
            patch.delenv(f"UV_{name}", raising=False)
        yield
