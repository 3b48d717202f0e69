"""`add` and `remove` change the source, the locks and the environment together, or none of them."""

import json
import shutil
import signal
import subprocess
import sys
import threading

import pytest
from kit.environments import source_files
from kit.index import Wheel, corrupt, serve, stall


def state(work):
    """Without the folder in which commands wait for each other."""
    own = work.project.path / ".accelres"
    return {path: data for path, data in work.snapshot().items() if own not in (path, *path.parents)}


def test_an_empty_folder_becomes_a_project(work):
    shutil.rmtree(work.prefix)
    (work.project.path / "pyproject.toml").unlink()
    work.run("add torch plain").expect(0, "Wrote pyproject.toml", "Created", "the guard is on")
    assert '    "torch",\n    "plain>=2",\n' in work.project.read("pyproject.toml")
    assert work.installed.items() >= {"torch": "2.3.0+cpu", "plain": "2"}.items()
    work.run("lock --check").expect(0)


@pytest.mark.parametrize("section", ["", "--dev", "--group docs", "--group new", "--optional serve"])
def test_remove_undoes_add(work, section):
    before = work.project.read("pyproject.toml")
    work.run(f"add needs-any {section}").expect(0, "+ needs-any 1")
    assert '"needs-any>=1"' in work.project.read("pyproject.toml") and "needs-any" in work.project.pins
    work.run(f"remove Needs_Any {section}").expect(0, "- needs-any 1")
    assert work.project.read("pyproject.toml") == before + "new = []\n" * ("new" in section)
    assert "needs-any" not in {*work.project.pins, *work.installed}


@pytest.mark.parametrize("ending", [b"\r\n", b"\r"])
def test_a_requirements_file_is_edited_where_the_line_is(work, ending):
    (work.project.path / "pyproject.toml").unlink()
    work.project.write("requirements.in", b"# tools\r\n-r base.in\r\nhelper<2  # for now\r\n".replace(b"\r\n", ending))
    work.project.write("base.in", "plain==1\n")
    work.run("add helper>=2 plain==2 app").expect(0)
    assert (work.project.path / "requirements.in").read_bytes() == (
        b"# tools\r\n-r base.in\r\nhelper>=2  # for now\r\napp\r\n".replace(b"\r\n", ending)
    )
    assert work.project.read("base.in") == "plain==2\n"
    assert work.installed == {"app": "1", "helper": "2", "plain": "2"}
    work.run("add numpy --dev").expect(2, "pyproject.toml")


def test_a_folder_is_added_from_a_subfolder(work):
    for file, text in source_files("lib", requires=["plain"]).items():
        work.project.write(f"libs/lib/{file}", text)
    work.project.call("sh", "-c", "cd libs && accelres add --editable ./lib").expect(0, "+ lib 1", "+ plain 2")
    assert 'lib = {path = "./libs/lib", editable = true}' in work.project.read("pyproject.toml")
    work.run("remove lib").expect(0, "- lib 1")
    assert "libs/lib" not in work.project.read("pyproject.toml")


@pytest.mark.parametrize(
    ("words", "code", "said"),
    [
        ("add needs-old", 1, "torch"),
        ("add torch==2.1.2", 1, "--allow-torch-change"),
        ("add absent", 1, "absent"),
        ("add plain", 3, "plain-2"),
        ("add numpy pure", 3, "the compiler gave up"),
        ("add trainer", 2, "itself"),
        ("add 'plain=2'", 2, "plain==2"),
        ("add", 2, "nothing to add"),
        ("remove helper", 2, "--group dev"),
        ("remove torch tocrh", 2, "tocrh"),
    ],
)
def test_a_failure_at_any_step_changes_nothing(work, words, code, said):
    work.run("sync").expect(0)
    work.server.fail(
        r"plain-2.*\.whl$", lambda handler, healthy: corrupt(handler, healthy) if healthy.status == 200 else healthy
    )
    work.project.env["BREAK_BUILD"] = "1"
    before = state(work)
    work.run(words).expect(code, said)
    assert state(work) == before


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_changes_nothing(work, number):
    work.run("sync").expect(0)
    before, asked = state(work), threading.Event()
    work.server.fail("/plain/", lambda *request: (asked.set(), stall(*request))[1])
    command = [sys.executable, "-m", "accelres", "add", "plain"]
    options = {"cwd": work.project.path, "env": work.project.env, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, **options) as process:
        assert asked.wait(120)
        process.send_signal(number)
    assert process.returncode == 130 and state(work) == before


def test_every_profile_is_relocked_or_none(work):
    profiles = '[tool.accelres.profiles.ci]\ngpu = "none"\n[tool.accelres.profiles.amd]\ngpu = "mi250"\nrocm = "5.7"\n'
    work.project.write("pyproject.toml", work.project.read("pyproject.toml").replace("==2.2.1", "") + profiles)
    document = json.loads(work.run("add plain --format json").expect(0).out)
    assert [lock["packages"]["plain"] for lock in document["locks"]] == ["2", "2"]
    assert document["install"]["lock"] == "requirements.ci.lock"
    before = state(work)
    work.run("add follows==2").expect(1, "amd")  # It needs a torch that has no build for that ROCm.
    assert state(work) == before


def test_torch_goes_when_it_is_removed_by_name(work):
    work.run("sync").expect(0)
    work.run("remove torch").expect(0, "- torch 2.2.1+cpu")
    assert work.installed == {"helper": "2"}
    work.run("guard status").expect(0, "The guard is off")


def test_no_sync_and_frozen_stop_early(work):
    work.run("add plain --no-sync").expect(0)
    locked = work.project.read()
    work.run("add app --frozen").expect(0)
    assert "plain" in work.project.pins and work.project.read() == locked and work.installed == {}
    assert '"app",' in work.project.read("pyproject.toml")


def test_a_member_of_a_workspace_shares_its_lock_and_environment(work):
    for name in ("core", "apart"):
        for file, text in source_files(name).items():
            work.project.write(f"packages/{name}/{file}", text)
    tables = '[tool.uv.workspace]\nmembers = ["packages/*"]\nexclude = ["packages/apart"]\n'
    tables += "[tool.uv.sources]\ncore = { workspace = true }\n"
    root = work.project.read("pyproject.toml").replace('"torch==2.2.1"', '"core"') + tables
    work.project.write("pyproject.toml", root)

    def inside(member, words):
        return work.project.call("sh", "-c", f"cd packages/{member} && accelres {words}")

    inside("core", "add plain").expect(0, "+ plain 2")
    assert "plain>=2" in work.project.read("packages/core/pyproject.toml") and "plain" in work.project.pins
    inside("core", "run python -c 'import sys, plain; print(sys.prefix)'").expect(0, str(work.prefix))
    inside("core", "remove plain").expect(0, "- plain 2")
    assert work.project.read("pyproject.toml") == root
    inside("apart", "sync --no-sync").expect(0)
    assert [path.parent.name for path in work.project.path.glob("packages/*/*.lock")] == ["apart"]


@pytest.mark.parametrize("source", ["pyproject.toml", "requirements.txt"])
def test_a_login_serves_the_command_and_is_saved_only_on_request(work, source):
    (work.project.path / "pyproject.toml").unlink()
    work.project.write(source, '[project]\nname = "trainer"\nversion = "1"\n' if source.endswith("toml") else "")
    wheel = Wheel("private", "1")
    with serve({"simple": [wheel]}) as server:
        server.login = "me:s3cret"
        url = f"{server.url}/simple/{wheel.filename}"
        typed = f"'private @ {url.replace('://', '://me:s3cret@')}'"
        work.run(f"add {typed}").expect(0, "login-not-saved")
        assert work.installed["private"] == "1" and f"private @ {url}" in work.project.read(source)
        assert not [path for path, data in work.snapshot().items() if b"s3cret" in (data or b"")]
        work.run("sync --locked").expect(0)
        work.run(f"add --raw {typed}").expect(0)
        assert "me:s3cret@" in work.project.read(source)
