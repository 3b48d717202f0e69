"""What is learnt from an sdist's setup.py without running it."""

import pytest
from kit.index import Sdist

from accelres.model.errors import NeedsBuildError

PLATFORMS = ("linux", "macos", "windows")
COMPUTED = "import os, setuptools\nsetuptools.setup(install_requires=os.environ['NEEDS'].split())\n"


def old_sdist(script, name="app", **files):
    return Sdist(name, "1", states=None, files={"setup.py": script, **files})


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ("from distutils.core import setup\nsetup(name='app', version=read('v'))", []),
        ("NEEDS = ['lib>=2', 'win; os_name == \"nt\"']\nsetup(install_requires=NEEDS)", ["lib>=2"]),
        ("setup(install_requires=['a'], extras_require={':python_version>\"3\"': ['b'], 'x': ['c']})", ["a", "b"]),
    ],
)
def test_a_plain_call_is_read(host, client, needs, script, expected):
    assert needs(client(host(old_sdist(script)))) == expected


@pytest.mark.parametrize(
    "sdist",
    [
        old_sdist(COMPUTED),
        old_sdist("setup(**options)"),
        old_sdist("print 'two'\nsetup()"),
        old_sdist("setup()", **{"setup.cfg": "[options]\ninstall_requires = lib\n"}),
    ],
)
def test_anything_else_needs_a_build(host, client, needs, sdist):
    with pytest.raises(NeedsBuildError):
        needs(client(host(sdist)))


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        ("if sys.platform.startswith('linux') and platform.machine() == 'x86_64': R.append('gpu >= 2')", "gpu>=2||"),
        ("if platform.system().lower() == 'windows': R += ['win']\nelse: R.extend(['gpu>=2'])", "gpu>=2|gpu>=2|win"),
        ("MAC = sys.platform == 'darwin'\nR += [] if MAC else ['gpu>=2']", "gpu>=2||gpu>=2"),
        ("if sys.platform not in ('win32', 'darwin'):\n if cuda(): R.append('gpu>=2')", "gpu>=2||"),
        ("if sys.platform.startswith('win'): R.append('win')", "gpu>=2|gpu>=2|gpu>=2 win"),
        ("if os.name == 'nt':\n if os.getenv('X'): R.append('maybe')", "gpu>=2|gpu>=2|gpu>=2"),
        ("if sys.version_info < (3, 8): R.append('gpu>=2')", "||"),
        ("if os.name == 'nt': LIBRARIES.append('gpu>=2')", "gpu>=2|gpu>=2|gpu>=2"),
        ("if unknown(): R.append('gpu>=2')", "gpu>=2|gpu>=2|gpu>=2"),
    ],
)
def test_what_was_recorded_on_one_platform_is_not_believed_on_another(host, client, needs, lines, expected):
    script = f"R = []\n{lines}\nif __name__ == '__main__':\n setup(install_requires=R + listed('more.txt'))\n"
    server = host(Sdist("app", "1", ["gpu>=2"], states="egg-info", files={"setup.py": script}))
    assert "|".join(" ".join(needs(client(server, platform=platform))) for platform in PLATFORMS) == expected


def test_all_that_need_a_build_are_named_together(user):
    parent = Sdist("parent", "1", ["gamma"])
    user.server.add("simple", old_sdist(COMPUTED, "alpha"), old_sdist(COMPUTED, "gamma"), parent)
    user.lock("alpha\nparent").expect(3, "--build alpha --build gamma")


def test_a_build_is_announced(user):
    backend = """
import os
def prepare_metadata_for_build_wheel(folder, config_settings=None):
    os.mkdir(f"{folder}/own-1.dist-info")
    open(f"{folder}/own-1.dist-info/METADATA", "w").write("Metadata-Version: 2.1\\nName: own\\nVersion: 1\\n")
    return "own-1.dist-info"
"""
    table = '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'
    table += '[project]\nname = "own"\ndynamic = ["version", "dependencies"]\n'
    sdist = Sdist("own", "1", states=None, files={"pyproject.toml": table, "backend.py": backend})
    user.server.add("files", sdist)
    user.lock(f"own @ {user.server.url}/files/{sdist.filename}").expect(0, "running the build code of http")
