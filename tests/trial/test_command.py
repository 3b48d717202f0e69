"""`lock --test` as a user runs it, on a loopback index and with real installs."""

import os
import re
import signal
import subprocess
import sys
import textwrap
import time

import pytest
from kit.environments import source_files
from kit.index import Wheel, serve
from kit.torch_index import torch_wheel

LOCK = f"lock --gpu none --python {sys.executable}"
TEST = f"{LOCK} --test 'python probe.py'"
COUNT = "open('runs', 'a').write('.')\n"


def base(last_good, count=6):
    files = ({"base/__init__.py": "def value(): ..." if number <= last_good else ""} for number in range(1, count + 1))
    return [Wheel("base", str(number), files=each) for number, each in enumerate(files, 1)]


def app(body="import base; base.value()", requires=("base",), version="1", **options):
    return Wheel("app", version, requires, files={"app/__init__.py": f"{body}\n"}, **options)


@pytest.fixture
def stack(project):
    def served(wheels, requirements="app\n", probe="import app\n"):
        project.write("requirements.in", requirements)
        project.write("probe.py", COUNT + probe)
        servers.append(serve({"simple": wheels}))
        server = servers[-1].__enter__()
        project.use_index(f"{server.url}/simple")
        return server

    servers = []
    yield served
    for server in servers:
        server.__exit__(None, None, None)


def test_what_is_learned_is_recorded_explained_and_printed_as_a_rules_file(project, stack):
    stack([app(), *base(3)])
    outcome = project.run(TEST).expect(0, "`python probe.py` passed on", "app<=1 needs base<=3")
    assert project.pins["base"] == "3"
    assert '# tested: {"what": "`python probe.py`"' in project.read()
    project.run("lock --upgrade").expect(0, "up to date")
    project.run("why base").expect(0, "tested-app-base", "has no attribute 'value'")

    project.write("rules.toml", "format = 1\n" + textwrap.dedent(re.search(r"(?s) +\[\[bound\]\].*", outcome.err)[0]))
    project.run(f"{LOCK} -o other.lock --rules rules.toml").expect(0)
    assert "base==3" in project.read("other.lock")
    assert not list((project.path.parent / "cache").glob("*/trials/*"))


def test_a_lesson_lapses_with_the_release_that_needed_it_and_so_does_the_record_of_the_test(project, stack):
    stack([app(), app("import base", version="2"), *base(3)], "app==1\n")
    project.run(TEST).expect(0)
    project.write("requirements.in", "app==2\n")
    project.run("lock --upgrade").expect(0)
    assert project.pins["base"] == "6"
    assert "# learned" not in project.read()
    assert "# tested" not in project.read()


def test_a_lesson_names_the_release_that_ran_and_not_one_that_another_package_ruled_out(project, stack):
    stack([app(requires=["base!=4,!=5"]), *base(3)])
    project.run(TEST).expect(0, "app<=1 needs base<=3")


def test_a_lesson_is_not_tied_to_a_package_that_only_called_the_users_code_back(project, stack):
    stack([app("def call(job): job()"), *base(3)], probe="import app, base\napp.call(lambda: base.value())\n")
    project.run(TEST).expect(0, "this project needs base<=3")


@pytest.mark.parametrize(
    ("form", "launcher"),
    [
        ("\x1b[35m{}\x1b[0m", ""),
        ("\x1b[36m(Trainer pid=41)\x1b[0m {}", ""),
        ("(EngineCore_0 pid=7) ERROR 08-21 10:02:03 [core.py:700] {}", "raise RuntimeError('See root cause above.')"),
        ("[rank0]: {}", "raise type('ChildFailedError', (Exception,), {'__module__': 'elastic.errors'})"),
    ],
    ids=["colour", "ray", "vllm", "torchrun"],
)
def test_a_traceback_in_colour_or_from_a_worker_teaches_as_a_plain_one_does(project, stack, form, launcher):
    report = f"print(*map({form!r}.format, traceback.format_exc().splitlines()), sep='\\n', flush=True)"
    probe = f"import traceback\ntry:\n    import app\nexcept Exception:\n    {report}\nelse:\n    exit()\n"
    stack([app(), *base(3)], probe=probe + (launcher or "exit(1)"))
    project.run(TEST).expect(0, "app<=1 needs base<=3")
    assert "AttributeError: module 'base' has no attribute 'value'" in project.read()


def test_one_lucky_pass_teaches_nothing(project, stack):
    stack([app(), *base(6)], probe="import app\nassert len(open('runs').read()) == 3\n")
    project.run(TEST).expect(1, "run 1, with the lock as solved", "failed: AssertionError", "no version is blamed")


def test_packages_from_elsewhere_on_the_machine_are_not_tested(project, stack):
    stack([app(), *base(1, 2)], probe="import app, mine\n")
    project.write("src/mine.py", "")
    project.write("other/site-packages/base/__init__.py", "def value(): ...")
    project.write("other/site-packages/base-2.dist-info/METADATA", "Name: base\nVersion: 2\n")
    project.env["PYTHONPATH"] = os.pathsep.join(["other/site-packages", "src"])
    project.run(TEST).expect(0, "app<=1 needs base<=1")

    project.write("foreign.py", "import sys; sys.path.insert(0, 'other/site-packages'); import base")
    project.write("requirements.in", "app\nbase\n")
    project.run(f"{LOCK} --test 'python foreign.py'").expect(1, "did not test the lock")
    project.run(f"{LOCK} --test '{sys.executable} -m pytest --version'").expect(1, "did not test the lock")
    project.run(f"{LOCK} --test 'echo'").expect(0, "test-unused")
    assert "# tested" not in project.read()


def test_accelres_in_the_command_leaves_the_projects_environment_alone(project, stack):
    stack([app(), *base(1, 1)])
    project.run(f"{LOCK} --test '{sys.executable} -m accelres run python probe.py'").expect(0, "passed on")
    project.run(f"{LOCK} --test '{sys.executable} -m accelres sync'").expect(1)
    assert not (project.path / ".venv").exists()


def test_a_pin_in_the_way_is_named_and_kept(project, stack):
    stack([app(), *base(3)], "app\nbase>=5\n")
    project.run(TEST).expect(1, "passes with base<=3", "base>=5 (requirements.in:2)", "nothing was written")
    assert not (project.path / "requirements.lock").exists()


def test_a_rule_in_the_way_is_named_and_kept(project, stack):
    stack([app(), *base(3)])
    project.write("team.toml", 'format = 1\n[[bound]]\nid = "patched"\npackage = "base"\nneeds = ">=5"\nreason = "r"\n')
    project.run(f"{TEST} --rules team.toml").expect(1, "the rule patched")


def test_a_name_that_torch_dropped_moves_torch_rather_than_its_caller(project, stack):
    old, new = torch_wheel("2.7.1", "cu126", labelled=False), torch_wheel("2.8.0", "cu128", labelled=False)
    old.files["torch/__init__.py"] += "dropped = 1\n"
    stack([old, new, app("", ["torch"]), app("from torch import dropped", ["torch"], "2")])
    project.run(f"{TEST} --torch-backend pypi").expect(0)
    assert (project.pins["app"], project.pins["torch"]) == ("2", "2.7.1")


def test_lowering_the_locked_torch_needs_consent(project, stack):
    torches = [torch_wheel("2.7.1", "cu126", labelled=False), torch_wheel("2.8.0", "cu128", labelled=False)]
    stack(torches, "torch\n", "import importlib.metadata as m\nassert m.version('torch') < '2.8', 'torch is too new'\n")
    project.run(f"{LOCK} --torch-backend pypi").expect(0)
    project.run(TEST).expect(1, "lower torch", "--allow-torch-change")
    project.run(f"{TEST} --allow-torch-change").expect(0)
    assert project.pins["torch"] == "2.7.1"


@pytest.mark.parametrize("failures", [1, 2, 3])
def test_a_flaky_command_teaches_nothing(project, stack, failures):
    stack([app(), *base(6)], probe=f"import app\nassert len(open('runs').read()) > {failures}\n")
    project.run(TEST).expect(0, "test-flaky")
    assert project.pins["base"] == "6"
    assert "# learned" not in project.read()


@pytest.mark.parametrize(
    ("wheels", "evidence"),
    [
        ([app("import helper", ['helper-lib; extra == "all"'], extras=["all"])], "app[all] 1 requires helper-lib"),
        ([app("", ["helper-lib"], "0.9"), app("import helper", [])], "app 0.9 requires helper-lib"),
    ],
)
def test_a_missing_module_is_added_from_the_package_that_metadata_names(project, stack, wheels, evidence):
    server = stack([*wheels, Wheel("helper-lib", "1", files={"helper.py": ""}), Wheel("helper", "1")])
    project.run(TEST).expect(0, evidence)
    project.run("lock --upgrade").expect(0)
    assert project.pins == {"app": "1", "helper-lib": "1"}
    assert not [path for path in server.requests if "/helper/" in str(path)]


def test_imports_are_tested_with_those_of_the_scanned_code(project, stack):
    stack([app("", ["base"]), *base(4)])
    project.write("src/train.py", "import own_module\nfrom base import value\ntry:\n    import base.no\nexcept: ...\n")
    project.run(f"{LOCK} --test-imports --scan src").expect(0, "the imports passed")
    assert project.pins["base"] == "4"


def test_the_configured_command_runs_only_on_request(project, stack):
    stack([app(), *base(3)])
    project.write("pyproject.toml", '[tool.accelres]\ntest = "python probe.py"\ntest-runs = 20\n')
    project.run(f"{LOCK} requirements.in").expect(0)
    assert not (project.path / "runs").exists()
    project.run("lock --test").expect(0)
    assert project.pins["base"] == "3"


def test_a_slip_in_the_users_own_code_is_reported_after_one_run(project, stack):
    stack([app(), *base(6)], probe="misspelt\n")
    project.run(TEST).expect(1, "NameError", "no version can cure that")
    assert project.read("runs") == "."


def test_bad_options_are_explained(project, stack):
    stack([app(), *base(6)])
    project.run(f"{LOCK} --test").expect(2, "--test has no command")
    project.run(f"{TEST} --test-runs 0").expect(2, "a whole number above zero")


def test_a_run_is_stopped_at_its_time_limit(project, stack):
    stack([app("", [])], probe="import time\ntime.sleep(600)\n")
    project.run(f"{TEST} --test-timeout 1").expect(1, "did not finish in time", "--test-timeout")


def test_a_target_with_a_gpu_is_told_that_none_was_used(project, stack):
    stack([app(), *base(6)])
    project.env["PATH"] = os.path.dirname(sys.executable)  # noqa: PTH120
    project.run(TEST.replace("none", "mi250")).expect(0, "GPU was not exercised")


@pytest.mark.skipif(sys.platform == "win32", reason="POSIX signals")
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_leaves_no_child_and_no_change(project, stack, number):
    import fcntl

    probe = "import fcntl, time\nheld = open('held', 'w')\nfcntl.flock(held, fcntl.LOCK_EX)\nopen('ready', 'w')\n"
    stack([app("", [])], probe=probe + "time.sleep(600)\n")
    command = [sys.executable, "-m", "accelres", *LOCK.split(), "--test", "python probe.py; true"]
    with subprocess.Popen(command, cwd=project.path, env=project.env) as process:
        while not (project.path / "ready").exists():
            assert process.poll() is None
            time.sleep(0.05)
        process.send_signal(number)
        assert process.wait(120) == 130
    with (project.path / "held").open() as held:
        fcntl.flock(held, fcntl.LOCK_EX)  # It blocks while the child lives.
    assert not (project.path / "requirements.lock").exists()
    assert not list((project.path.parent / "cache").glob("*/trials/*"))


def test_a_project_with_a_build_system_is_installed_too(project, stack):
    stack([app(), *base(6)], probe="import mine\nassert mine.seen == {}")
    for name, text in source_files("mine", requires=["app"]).items():
        project.write(name, text)
    project.env["BUILD_LOG"] = str(project.path / "builds")
    project.run(f"{TEST} pyproject.toml").expect(0, "passed on")
    assert "mine" not in project.pins
