"""`export requirements` and `export cyclonedx`, and a lock's own change of format."""

import json

import pytest
from kit.in_process import run_in_process
from kit.index import Wheel, serve
from kit.locks import read_lock

from accelres.export.cyclonedx import render_cyclonedx
from accelres.model.lock import LockedPackage
from accelres.model.release import Direct

PYPROJECT = """[project]
name = "app"
version = "1"
dependencies = ["foo", "torch"]
[dependency-groups]
dev = ["tool"]
"""
PROFILES = '[tool.accelres.profiles.ci]\ngpu = "none"\n[tool.accelres.profiles.other]\ngpu = "none"\n'
FOO = Wheel("foo", "1", ["bar"])


@pytest.fixture
def here(project, monkeypatch, capfd):
    with serve({"simple": [FOO, Wheel("bar", "1"), Wheel("tool", "1"), Wheel("torch", "2.6.0")]}) as project.server:
        project.use_index(f"{project.server.url}/simple")
        project.env |= {"ACCELRES_NO_VERIFY": "1", "ACCELRES_TORCH_BACKEND": "pypi"}
        project.write("pyproject.toml", PYPROJECT)
        run_in_process(project, monkeypatch, capfd)
        yield project


def test_plain_requirements_have_hashes_and_no_exact_operator(here):
    here.run("lock --gpu none --group dev").expect(0)
    text = here.run("export requirements").expect(0, "torch==2.6.0", "tool==1", f"--hash=sha256:{FOO.sha256}").out
    assert "torch===" in here.read()
    assert "accelres-lock" not in text
    here.run("export requirements --no-dev -o out/image.txt --check").expect(1)
    here.run("export requirements --no-dev -o out/image.txt").expect(0, "Wrote")
    here.run("export requirements --no-dev -o out/image.txt --check").expect(0)
    assert "tool==1" not in here.read("out/image.txt")


@pytest.mark.parametrize(
    "options", ["-o requirements.lock", "-o pyproject.toml", "--gpu h100", "--upgrade", "--group docs", "--check"]
)
def test_it_overwrites_no_input_and_drops_no_option(here, options):
    here.run("lock --gpu none").expect(0)
    before = here.read(), here.read("pyproject.toml")
    here.run(f"export requirements {options}").expect(2)
    assert (here.read(), here.read("pyproject.toml")) == before


def test_it_takes_one_current_lock(here):
    here.write("pyproject.toml", PYPROJECT + PROFILES)
    here.run("lock").expect(0)
    here.run("export cyclonedx").expect(2, "--profile")
    here.run("export cyclonedx --profile ci").expect(0, "requirements.ci.lock")
    here.write("pyproject.toml", PYPROJECT.replace("foo", "bar") + PROFILES)
    here.run("export cyclonedx --profile ci").expect(1, "stale")


def test_a_path_keeps_the_hashes_as_notes_which_install_checks(here):
    here.write("lib/pyproject.toml", '[project]\nname = "lib"\nversion = "1"\n[dependency-groups]\n')
    here.write("requirements.in", "foo\n-e ./lib\n")
    here.run("lock requirements.in --gpu none").expect(0, "only accelres checks")
    assert "--hash" not in here.run("export requirements").expect(0, "-e ./lib", "--no-emit-local").out
    assert "./lib" not in here.run("export requirements --no-emit-local").expect(0, "--hash").text
    here.write("requirements.lock", here.read().replace(f"# sha256:{FOO.sha256}", f"# sha256:{'0' * 64}"))
    here.run("install").expect(1, "no file of foo 1")


def test_a_bill_has_hashes_and_edges(here):
    here.run("lock --gpu none").expect(0)
    bill = json.loads(here.run("export cyclonedx").expect(0).out)
    foo = next(part for part in bill["components"] if part["name"] == "foo")
    assert (foo["purl"], foo["hashes"]) == ("pkg:pypi/foo@1", [{"alg": "SHA-256", "content": FOO.sha256}])
    edges = {edge["ref"]: edge["dependsOn"] for edge in bill["dependencies"]}
    assert {"foo==1", "torch==2.6.0"} <= set(edges[bill["metadata"]["component"]["bom-ref"]]) - {"bar==1"}
    assert (edges["foo==1"], edges["bar==1"]) == (["bar==1"], [])


def test_a_package_url_says_where_a_package_comes_from(here):
    here.run("lock --gpu none").expect(0)
    packages = (
        LockedPackage("a", "1+cu126", find_links="https://example.com/cu126/a/"),
        LockedPackage("b", "1", direct=Direct("git", "https://me:secret@example.com/b", revision="abc")),
        LockedPackage("c", "1", direct=Direct("directory", "./c")),
    )
    path = here.path / "requirements.lock"
    bill = json.loads(render_cyclonedx(read_lock(path)._replace(packages=packages), path))
    assert [part.get("purl") for part in bill["components"]] == [
        "pkg:pypi/a@1%2Bcu126?repository_url=https:%2F%2Fexample.com%2Fcu126",
        "pkg:pypi/b@1?vcs_url=git%2Bhttps:%2F%2Fexample.com%2Fb%40abc",
        None,
    ]


@pytest.mark.parametrize(("old", "new"), [("requirements.lock", "pylock.toml"), ("pylock.toml", "requirements.lock")])
def test_a_change_of_format_keeps_the_pins_the_target_and_the_options(here, old, new):
    here.write("other.in", "foo\ntool\n")
    here.run(f"lock other.in --gpu none --python-version 3.10 --exclude tool -o {old}").expect(0)
    here.server.folders["simple"].append(Wheel("bar", "2"))
    here.run(f"lock -o {new} --refresh").expect(0)
    before, after = read_lock(here.path / old), read_lock(here.path / new)
    assert (after.pins, after.target, after.options) == ({"foo": "1", "bar": "1"}, before.target, before.options)


def test_other_sources_make_a_lock_of_their_own(here):
    here.run("lock --gpu none --exclude bar").expect(0)
    here.write("other.in", "foo\n")
    here.run("lock other.in --gpu none -o pylock.toml").expect(0)
    assert "bar" in read_lock(here.path / "pylock.toml").pins


def test_the_profiles_change_their_format_together(here):
    here.write("pyproject.toml", PYPROJECT + PROFILES)
    here.run("lock").expect(0)
    here.server.folders["simple"].append(Wheel("bar", "2"))
    here.run("lock -o pylock.toml --refresh").expect(0)
    assert [read_lock(here.path / f"pylock.{name}.toml").pins["bar"] for name in ("ci", "other")] == ["1", "1"]
