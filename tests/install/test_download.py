"""A folder that `download` fills is all that an install needs."""

import json
import shutil

import pytest
from kit.environments import buildable, source_files
from kit.index import Sdist, Wheel
from kit.project import closed_port
from kit.torch_index import torch_wheel

OFFLINE = "--no-index --find-links house --cache-dir ../empty"


def unplug(venv):
    venv.server.requests.clear()
    venv.project.env["UV_CACHE_DIR"] = str(venv.project.path.parent / "empty-uv")


def house(venv):
    folder = venv.project.path / "house"
    return {path.name for path in folder.iterdir()}


@pytest.mark.parametrize("name", ["requirements.lock", "pylock.toml"])
def test_wheels_sources_and_their_build_tools_install_with_no_index(venv, name, tool):
    venv.server.add("simple", buildable("nested", build_requires=["pure"]))
    venv.server.folders["simple"][-1].files["backend.py"] += "\n__import__('pure').__version__ = '1'\n"
    venv.lock("torch==2.2.1, app, kernels, nested", f"--gpu none -o {name}")
    venv.run("download -d house").expect(0, "Saved 7 files", "helper 2", "pure 1")
    assert [file for file in house(venv) if file.startswith("torch")] == ["torch-2.2.1+cpu-py3-none-any.whl"]
    unplug(venv)
    venv.run(f"install {OFFLINE} --installer {tool}").expect(0, "torch 2.2.1+cpu; the guard is on")
    assert venv.installed.keys() == {"torch", "app", "plain", "kernels", "nested"}
    assert venv.seen_by("kernels") == {"torch": "2.2.1+cpu", "helper": "2"}
    assert venv.server.requests == []
    shutil.rmtree(venv.project.path / "house")
    assert "house" not in venv.pip("install helper").expect(0).text


def test_urls_and_commits_come_from_the_folder_too(venv):
    project = venv.project
    for file, text in source_files("repository", build_requires=["helper"]).items():
        project.write(f"../repository/inner/{file}", text)
    for command in ("init -q", "add .", "-c user.name=a -c user.email=a@example.org commit -qm start"):
        project.call("git", "-C", "../repository", *command.split()).expect(0)
    git, files = (project.path.parent / "repository").as_uri(), f"{venv.server.url}/simple"
    lines = f"{files}/plain-1-py3-none-any.whl, pure @ {files}/pure-1.tar.gz"
    venv.lock(f"{lines}, repository @ git+{git}#subdirectory=inner", "--gpu none -o pylock.toml")
    venv.run("download -d house").expect(0, "Saved 4 files")
    shutil.rmtree(project.path.parent / "repository")
    unplug(venv)

    backend = next(project.path.glob("house/sources/repository/*/inner/backend.py"))
    original = backend.read_text()
    backend.write_text(f"{original}\nprint('changed on the way')\n")
    venv.run(f"install {OFFLINE}").expect(1, "is not the locked commit")
    backend.write_text(original)
    venv.run(f"install {OFFLINE}").expect(0)
    assert venv.installed == {"plain": "1", "pure": "1", "repository": "1"} and venv.server.requests == []
    assert f"repository @ git+{git}@" in venv.uv("freeze").out


@pytest.mark.parametrize("name", ["requirements.lock", "pylock.toml"])
def test_a_missing_or_changed_file_stops_the_install_and_is_fetched_again(venv, name):
    venv.lock("torch==2.2.1, plain", f"--gpu none -o {name}")
    venv.run("download -d house").expect(0)
    wheel = venv.project.path / "house" / "plain-2-py3-none-any.whl"
    wheel.unlink()
    venv.run(f"install {OFFLINE}").expect(3, "no file of plain 2", "accelres download")
    Wheel("plain", "2", files={"plain/more.py": ""}).save(wheel.parent)
    venv.run(f"install {OFFLINE}").expect(1, "a hash that the lock allows", "accelres download")
    assert venv.installed == {}
    venv.server.requests.clear()
    venv.run("download -d house --cache-dir ../other").expect(0, "1 was there already")
    assert [path for path in venv.server.requests if path.endswith(".whl")] == [f"/simple/{wheel.name}"]
    venv.run(f"install {OFFLINE}").expect(0)


def test_files_and_build_tools_are_chosen_for_the_locks_target(venv):
    tags = ("py3-none-manylinux2014_x86_64", "py3-none-win_amd64")
    requires = ["native", "helper; sys_platform == 'win32'", "plain; sys_platform == 'linux'"]
    source = Sdist("source", "1", files={"pyproject.toml": f"[build-system]\nrequires = {json.dumps(requires)}"})
    venv.server.add("simple", source, *(Wheel(name, "1", tag=tag) for name in ("native", "binary") for tag in tags))
    venv.lock("binary, source", "--gpu none --python-platform windows --python-version 3.13")
    listed = json.loads(venv.run("download -d house --format json").expect(0).out)["files"]
    assert {file["name"]: file["builds"] for file in listed} == {
        **dict.fromkeys(["binary", "source"]),
        **dict.fromkeys(["helper", "native"], "source"),
    }
    assert {name for name in house(venv) if "any" not in name and name.endswith(".whl")} == {
        f"{name}-1-py3-none-win_amd64.whl" for name in ("binary", "native")
    }


def test_what_a_setup_script_asks_for_is_fetched_within_the_build_constraints(venv):
    script = "import pkg_resources\nTOOLS = ['helper', 'absent']\nsetup(setup_requires=TOOLS)\n"
    tools = [Wheel("setuptools", "81.0.0"), Wheel("setuptools", "82.0.0"), Wheel("wheel", "1")]
    files = {"setup.py": script, "setup.cfg": "[options]\nsetup_requires =\n    plain<2\n"}
    venv.server.add("simple", Sdist("legacy", "1", files=files), *tools)
    venv.lock("legacy").expect(0, "legacy: no wheel, so built from source")
    venv.run("download -d house").expect(0, "may ask for absent")
    expected = {"legacy-1.tar.gz", "setuptools-81.0.0", "wheel-1", "helper-2", "plain-1"}
    assert {name.partition("-py3")[0] for name in house(venv)} == expected


def test_every_profile_is_fetched_unless_two_files_share_a_name(venv):
    profiles = '[tool.accelres.profiles.ci]\ngpu = "none"\n[tool.accelres.profiles.amd]\ngpu = "mi250"\nrocm = "5.7"\n'
    venv.project.write("pyproject.toml", profiles)
    venv.lock("torch==2.2.1", "")
    venv.run("download -d house --profile ci").expect(0, "Saved 1 file ")
    venv.run("download -d house").expect(0, "Saved 3 files")
    venv.project.write("pyproject.toml", "")
    for folder, backend in (("one", "cu118"), ("two", "cu121")):
        venv.server.add(folder, wheel := torch_wheel("2.2.1", backend, labelled=False))
        venv.lock(f"{venv.server.url}/{folder}/{wheel.filename}", f"--gpu a100 -o {folder}.lock")
    venv.run("download -d house one.lock two.lock").expect(1, "two different files", "a folder of its own")


def test_bad_requests(venv):
    venv.run("download -d house").expect(2, "accelres lock")
    venv.lock("plain")
    venv.run("download -d requirements.in").expect(2, "not a folder")
    venv.run("install --no-index").expect(2, "--find-links")
    venv.run("install --no-index -f nowhere").expect(2, "nowhere")
    venv.project.use_index(closed_port())
    venv.run("download -d house").expect(3)
    assert not (venv.project.path / "house").exists()
