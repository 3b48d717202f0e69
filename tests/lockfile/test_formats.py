import subprocess
import sys
from pathlib import Path

import pytest
from kit.locks import read_lock, write_lock
from packaging.pylock import Pylock
from packaging.tags import Tag

from accelres.lockfile.files import (
    find_locks,
    is_lock,
    lock_path,
    parse_lock,
    read_header,
    read_pins,
    render_lock,
    was_edited,
)
from accelres.model.build import Backend, Build
from accelres.model.errors import InputError
from accelres.model.lock import LearnedRule, Lock, LockedPackage, Via
from accelres.model.release import Direct, DistFile
from accelres.model.target import Gpu, Platform, Target
from accelres.support.text import parse_toml

FORMATS = Path(__file__).parents[2] / "fixtures" / "formats"
SAMPLES = {"requirements.lock": FORMATS / "requirements.v1.lock", "pylock.toml": FORMATS / "pylock.v1.toml"}
TARGET = Target("3.12", Platform.parse("x86_64-manylinux_2_31"), (Gpu("nvidia", "sm_80", "A100"),), "570.86.15")
TAG = "cp312-cp312-linux_x86_64"


def file(name, digit):
    return DistFile(name, f"https://files.example.org/{name.replace('+', '%2B')}", digit * 64, 1000)


KERNELS = file(f"kernels-1.0-{TAG}.whl", "4")
SAMPLE = Lock(
    TARGET,
    Build("2.5.1+cu121", Backend.parse("cu121"), "index"),
    (
        LockedPackage(
            "flash-attn",
            "2.7.4",
            (file("flash_attn-2.7.4.tar.gz", "1"),),
            Via(files=("requirements.in",)),
            compiled=True,
        ),
        LockedPackage(
            "fsspec",
            "2024.9.0",
            (file("fsspec-2024.9.0-py3-none-any.whl", "2"), file("fsspec-2024.9.0.tar.gz", "3")),
            Via(files=("requirements.in",), packages=("torch",)),
            ("http",),
        ),
        LockedPackage(
            "kernels", "1.0", (KERNELS,), Via(files=("requirements.in",)), direct=Direct("archive", KERNELS.url)
        ),
        LockedPackage("numpy", "1.26.4", via=Via(packages=("kernels",)), provided=True),
        LockedPackage(
            "torch",
            "2.5.1+cu121",
            (file(f"torch-2.5.1+cu121-{TAG}.whl", "5"),),
            Via(packages=("flash-attn",)),
            find_links="https://download.pytorch.org/whl/cu121/torch/",
        ),
    ),
    {"feature": ("dtensor",), "sources": ("requirements.in",)},
    "0123456789abcdef",
    ("feature-dtensor",),
    (LearnedRule("kernels", "==1.0", "fsspec", "<2025", "kernels imports fsspec.legacy"),),
    "https://index.example.org/simple",
)
PYPI_TORCH = Lock(
    TARGET,
    Build("2.2.1", Backend.parse("cu121"), "pypi"),
    (
        LockedPackage("six", "1.0", (file("six-1.0-py3-none-any.whl", "1"),)),
        LockedPackage("torch", "2.2.1", (file(f"torch-2.2.1-{TAG}.whl", "2"),)),
        LockedPackage("torchvision", "0.17.1", (file(f"torchvision-0.17.1-{TAG}.whl", "3"),)),
    ),
)
both_formats = pytest.mark.parametrize("name", SAMPLES)


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def hashes_only(lock):
    return lock._replace(packages=[p._replace(files=[f.sha256 for f in p.files]) for p in lock.packages])


@both_formats
def test_the_saved_sample_is_what_we_write_and_still_reads(name):
    assert render_lock(SAMPLE, name) == SAMPLES[name].read_text()
    assert hashes_only(read_lock(SAMPLES[name])) == hashes_only(SAMPLE)
    assert read_header(SAMPLES[name]) == SAMPLE._replace(packages=())


@both_formats
def test_a_newer_format_asks_for_a_newer_accelres(name):
    text = SAMPLES[name].read_text().replace("accelres-lock: 1", "accelres-lock: 2").replace("target: {", "target: ")
    with pytest.raises(InputError, match=rf"{name}:3: .*format version 2") as raised:
        parse_lock(text, name)
    assert raised.value.hint == "upgrade accelres"


@both_formats
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "latin-1"])
def test_saving_it_again_or_adding_comments_is_no_edit(name, encoding):
    text = "# café\n" + SAMPLES[name].read_text().replace("2024.9.0 \\", "2024.9.0   \\") + "\n# checked\n"
    Path(name).write_bytes(text.replace("\n", "\r\n").encode(encoding))
    assert read_lock(name) == read_lock(SAMPLES[name])
    assert is_lock(text)
    assert not was_edited(text.replace("\n", "\r\n"))
    assert was_edited(text.replace("2024.9.0", "2024.10.0"))


def test_the_family_from_pypi_is_pinned_so_that_other_builds_do_not_match():
    text = render_lock(PYPI_TORCH, "requirements.lock")
    assert [line.split()[0] for line in text.splitlines() if "==" in line] == [
        "six==1.0",
        "torch===2.2.1",
        "torchvision===0.17.1",
    ]
    text = render_lock(PYPI_TORCH, "pylock.toml")
    assert [bool(package.archive) for package in Pylock.from_dict(parse_toml(text, "")).packages] == [False, True, True]
    assert parse_lock(text, "pylock.toml") == PYPI_TORCH


def test_an_installer_selects_every_package_on_the_target_and_none_elsewhere():
    document = Pylock.from_dict(parse_toml(render_lock(SAMPLE, "pylock.toml"), ""))
    tags = [Tag(*TAG.split("-")), Tag("py3", "none", "any")]
    chosen = [package.name for package, _ in document.select(environment=TARGET.markers(), tags=tags)]
    assert chosen == ["flash-attn", "fsspec", "kernels", "torch"]
    with pytest.raises(Exception, match="environment"):
        list(document.select(environment=TARGET.markers() | {"sys_platform": "darwin"}, tags=tags))


@both_formats
def test_notices(name):
    nightly = Build("2.3.0.dev20240309+rocm6.0", Backend.parse("rocm6.0"), "index")
    text = render_lock(SAMPLE._replace(build=nightly, from_catalogue=True, no_deps=True), name)
    for words in ("bundled catalogue", "two months", "before building flash-attn", "--no-deps", "never installs"):
        assert words in text
    assert "notice" not in render_lock(PYPI_TORCH, name)


def test_beside_a_source_tree_the_hashes_of_a_requirements_file_are_notes():
    app = LockedPackage("app", "1", direct=Direct("directory", "./app", editable=True))
    text = render_lock(SAMPLE._replace(packages=(app, *SAMPLE.packages)), "requirements.lock")
    assert "\n-e ./app\n" in text
    assert "--hash" not in text
    again = parse_lock(text, "requirements.lock")
    digests = {package.name: [file.sha256 for file in package.files] for package in again.packages}
    assert again.hashed
    assert digests == {"app": []} | {each.name: [file.sha256 for file in each.files] for each in SAMPLE.packages}
    assert not was_edited(text)
    assert was_edited(text.replace("# sha256:", "# was ", 1))


@both_formats
def test_paths_are_relative_and_survive_a_lock_in_another_folder(name, tmp_path):
    app = LockedPackage("app", "1", direct=Direct("directory", str(tmp_path / "my app")))
    write_lock(Lock(TARGET, None, (app,), find_links=((tmp_path / "wheels").as_uri(),)), f"locks/{name}")
    assert tmp_path.name not in Path("locks", name).read_text()
    lock = read_lock(f"locks/{name}")
    assert (lock.packages[0].direct.location, lock.find_links) == ("./my app", ("./wheels",))


def test_pylock_needs_hashes():
    package = LockedPackage("six", "1.0", (file("six-1.0.tar.gz", "1")._replace(sha256=None),))
    with pytest.raises(InputError, match="six has none"):
        render_lock(Lock(TARGET, None, (package,), hashed=False), "pylock.toml")


def test_an_sdist_with_an_old_style_name_is_an_archive():
    lock = Lock(TARGET, None, (LockedPackage("old", "1.0", (file("old-1.0.tar.bz2", "1"),)),))
    assert parse_lock(render_lock(lock, "pylock.toml"), "pylock.toml") == lock


@pytest.mark.parametrize(
    ("added", "words"),
    [
        ("requests>=2", "not an exact pin"),
        ("Flash_Attn==1", "locked twice"),
        ("--trusted-host example.org", "cannot hold"),
        ("six==1 --hash=md5:00", "not a SHA-256"),
        ("<<<<<<< HEAD", "merge conflict"),
        ("=======", "merge marker"),
        ("idna=3.4", "single `=`"),
        ("./app", "which package"),
    ],
)
def test_a_bad_line_is_named(added, words):
    text = SAMPLES["requirements.lock"].read_text()
    with pytest.raises(InputError, match=rf"x.lock:{text.count(chr(10)) + 1}: .*{words}"):
        parse_lock(f"{text}{added}\n", "x.lock")


def test_pins_of_other_tools():
    Path("frozen.txt").write_text(
        f"Six==1.0 --hash=sha256:{'1' * 64}\ncolorama==0.4 ; os_name == 'nt'\n{KERNELS.url}\n-e ./app\n"
    )
    Path("app").mkdir()
    Path("app/setup.py").touch()
    assert [(p.name, p.version) for p in read_pins("frozen.txt", TARGET)] == [("kernels", "1.0"), ("six", "1.0")]
    body = "\n".join(line for line in render_lock(PYPI_TORCH, "pylock.toml").splitlines() if not line.startswith("#"))
    Path("pylock.toml").write_text(body.replace('name = "six"', 'name = "six"\nmarker = "os_name == \'nt\'"'))
    assert [package.name for package in read_pins("pylock.toml", TARGET)] == ["torch", "torchvision"]
    with pytest.raises(InputError, match="not a lock that accelres wrote"):
        read_lock("pylock.toml")
    Path("loose.txt").write_text("six==1\ntorch>=2\n")
    with pytest.raises(InputError, match=r"loose\.txt:2: torch>=2 is not pinned"):
        read_pins("loose.txt")


@pytest.mark.parametrize(
    ("output", "profile", "expected"),
    [
        (None, None, "requirements.lock"),
        (None, "cluster", "requirements.cluster.lock"),
        ("locks/pylock.toml", "cu12.6", "locks/pylock.cu12-6.toml"),
        ("pylock.dev.toml", "laptop", "pylock.dev-laptop.toml"),
    ],
)
def test_lock_names(output, profile, expected):
    assert lock_path(output, profile) == Path(expected)


def test_a_pylock_name_that_installers_refuse():
    with pytest.raises(InputError, match="do not accept"):
        lock_path("pylock-gpu.toml", None)


def test_only_our_locks_are_found():
    for name in ("pylock.toml", "requirements.gpu.lock", "requirements.lock"):
        write_lock(SAMPLE, name)
    Path("requirements-dev.lock").write_text("six==1\n")
    assert [path.name for path in find_locks()] == ["requirements.lock", "requirements.gpu.lock", "pylock.toml"]


def test_reading_a_requirements_lock_loads_no_slow_library():
    script = "import sys, accelres.lockfile.files as f; f.read_pins(sys.argv[1]); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script, SAMPLES["requirements.lock"]], text=True).split()
    assert "accelres.lockfile.files" in loaded
    assert not {"packaging.pylock", "packaging.requirements", "tomlkit"} & set(loaded)
