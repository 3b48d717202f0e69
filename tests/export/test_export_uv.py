"""`export uv`, judged by what the real `uv lock` makes of the result. Both indexes are stand-ins on loopback."""

import json
import sys

import pytest
from kit.index import Wheel, serve
from kit.torch_index import torch_wheel

from accelres.support.text import parse_toml

PYTHON = f"3.{sys.version_info.minor}"
TARGET = f"--python-version {PYTHON} --python-platform linux"
PROFILES = f"""
[tool.accelres]
python-version = "{PYTHON}"
python-platform = "linux"

[tool.accelres.profiles.laptop]
gpu = "none"

[tool.accelres.profiles.cluster]
gpu = "mi300x"
rocm = "6.4.1"
"""
TRITON = "pytorch-triton-rocm"


def vision(version):
    return Wheel("torchvision", version, ["torch==2.8.0"])


@pytest.fixture(scope="module")
def server():
    folders = {
        "simple": [
            torch_wheel("2.8.0", "cu128", labelled=False),
            torch_wheel("2.9.0", "cu128", labelled=False),
            vision("0.23.0"),
            Wheel("trainer", "1.0", ["torch<2.9", "torchvision", "certifi"]),
            Wheel("server", "1.0", ["torch==2.9.0"]),
            Wheel("kernels", "1.0", ["triton"]),
            Wheel("triton", "3.4.0"),
            Wheel("certifi", "2025.1.31"),
            *(Wheel(name, version) for name in ("lib", "plugin") for version in ("1.0", "2.0")),
        ],
        "whl/cpu": [torch_wheel("2.8.0", "cpu"), vision("0.23.0+cpu"), Wheel("certifi", "2022.12.7")],
        "whl/rocm6.4": [
            torch_wheel("2.8.0", "rocm6.4", requires=[f"{TRITON}==3.4.0"]),
            vision("0.23.0+rocm6.4"),
            Wheel(TRITON, "3.4.0"),
        ],
    }
    with serve(folders) as server:
        yield server


@pytest.fixture
def app(project, server):
    project.use_index(f"{server.url}/simple")
    project.env["ACCELRES_TORCH_INDEX_URL"] = f"{server.url}/whl"
    return project


def declare(app, *requirements, more="", python=f">={PYTHON}"):
    text = f'[project]\nname = "app"\nversion = "1"\nrequires-python = "{python}"\n'
    return app.write("pyproject.toml", f"{text}dependencies = {json.dumps(requirements)}  # what we need\n{more}")


def uv_installs(app, *options):
    uv = (sys.executable, "-m", "uv")
    app.call(*uv, "lock", "--python", sys.executable).expect(0)
    listed = app.call(*uv, "export", "--frozen", "--no-hashes", "--no-annotate", "--no-header", *options).expect(0).out
    return dict(line.partition(" ")[0].split("==") for line in listed.splitlines() if "==" in line.partition(" ")[0])


@pytest.mark.parametrize(
    ("requirements", "hardware", "torch"),
    [
        (["trainer", "torch", "torchvision"], "--gpu none", "2.8.0+cpu"),
        (["trainer"], "--gpu mi300x --rocm 6.4.1", "2.8.0+rocm6.4"),
        (["trainer"], "--gpu h100", "2.8.0"),
    ],
)
def test_uv_reaches_the_locked_versions(app, requirements, hardware, torch):
    declare(app, *requirements)
    app.run(f"lock {hardware} {TARGET}").expect(0)
    app.run("export uv").expect(0, "Wrote pyproject.toml", torch)
    assert app.pins["torch"] == torch
    assert uv_installs(app) == app.pins


def test_another_platform_keeps_the_torch_that_the_project_gives_it(app):
    declare(app, "torch==2.8.0; sys_platform == 'linux'", "torch==2.9.0; sys_platform != 'linux'")
    app.run(f"lock --gpu mi300x --rocm 6.4.1 {TARGET}").expect(0)
    app.run("export uv").expect(0)
    uv_installs(app)
    locked = parse_toml((app.path / "uv.lock").read_text(), "uv.lock")["package"]
    assert {each["version"] for each in locked if each["name"] == "torch"} == {"2.8.0+rocm6.4", "2.9.0"}
    assert "torch changes" not in app.run("export uv --check").expect(0).text


def test_a_torch_that_only_an_extra_brings_is_not_passed_over_in_silence(app):
    declare(app, "lib", more='[project.optional-dependencies]\nml = ["trainer"]\n')
    app.run(f"export uv --gpu none {TARGET}").expect(0, "--extra")
    app.run(f"export uv --gpu none {TARGET} --extra ml").expect(0)
    assert uv_installs(app, "--extra", "ml")["torch"] == "2.8.0+cpu"


def test_exporting_changes_neither_itself_nor_the_lock(app, server):
    file = declare(app, "trainer", more="\n[tool.uv]  # ours\npackage = false\n")
    app.run(f"lock --gpu none {TARGET}").expect(0)
    original = file.read_bytes()
    app.run("export uv --check").expect(1, "out of date")
    assert file.read_bytes() == original
    requests = len(server.requests)
    assert app.run("export uv").expect(0).err == ""
    once = file.read_bytes()
    app.run("export uv").expect(0, "up to date")
    app.run("export uv --check").expect(0)
    assert file.read_bytes() == once and len(server.requests) == requests
    assert set(original.splitlines()) <= set(once.splitlines())
    app.run("lock --check").expect(0)
    assert app.run("check").expect(0).text == ""


def test_without_a_lock_it_solves_and_a_new_target_replaces_the_old(app):
    declare(app, "trainer")
    app.run(f"export uv --gpu mi300x --rocm 6.4.1 {TARGET}").expect(0)
    app.run(f"export uv {TARGET}").expect(1, "from 2.8.0+rocm6.4", "--gpu")
    app.run(f"export uv --gpu none {TARGET}").expect(0, "from 2.8.0+rocm6.4 to 2.8.0+cpu")
    assert "rocm" not in app.read("pyproject.toml") and not (app.path / "requirements.lock").exists()
    assert uv_installs(app)["torch"] == "2.8.0+cpu"


def test_profiles_become_conflicting_extras(app):
    declare(app, "trainer", more=PROFILES)
    app.run("lock").expect(0)
    app.run("export uv").expect(0, "uv sync --extra laptop", "uv sync --extra cluster")
    common = {"trainer": "1.0", "certifi": "2025.1.31"}
    assert uv_installs(app, "--extra", "laptop") == common | {"torch": "2.8.0+cpu", "torchvision": "0.23.0+cpu"}
    rocm = {"torch": "2.8.0+rocm6.4", "torchvision": "0.23.0+rocm6.4", TRITON: "3.4.0"}
    assert uv_installs(app, "--extra", "cluster") == common | rocm
    app.call(sys.executable, "-m", "uv", "export", "--frozen", "--all-extras").expect(2, "incompatible")
    app.run("export uv --check").expect(0)
    app.run("lock --check").expect(0)


def test_an_extra_with_a_profiles_name_does_not_pull_that_profile_into_the_others(app):
    declare(app, "trainer", more='[project.optional-dependencies]\ncluster = ["lib"]\n' + PROFILES)
    app.run("export uv --extra cluster").expect(0)
    installed = uv_installs(app, "--extra", "laptop")
    assert "lib" in installed and installed["torch"] == "2.8.0+cpu"


def test_a_profile_keeps_its_own_extras_and_torch(app):
    extras = '[project.optional-dependencies]\nserve = ["server"]\n'
    profiles = PROFILES.partition("[tool.accelres.profiles.cluster]")[0]
    declare(app, "torch", more=extras + profiles + '[tool.accelres.profiles.gpu]\ngpu = "h100"\nextra = ["serve"]\n')
    app.run("export uv").expect(0)
    assert uv_installs(app, "--extra", "gpu") == {"torch": "2.9.0", "server": "1.0"}
    assert uv_installs(app, "--extra", "laptop") == {"torch": "2.8.0+cpu"}


@pytest.mark.parametrize(
    ("requirements", "constraint", "pins"),
    [
        (["plugin==2.0", "lib"], "lib<2", {"plugin": "2.0", "lib": "1.0"}),
        (["plugin", "lib==2.0"], "plugin<2", {"plugin": "1.0", "lib": "2.0"}),
    ],
)
def test_a_rule_that_shaped_the_lock_becomes_a_constraint(app, requirements, constraint, pins):
    rule = 'id = "old-lib"\nwhen = { plugin = ">=2" }\npackage = "lib"\nneeds = "<2"\nreason = "It breaks."\n'
    app.write("rules.toml", f'format = 1\n[[bound]]\n{rule}evidence = ["our own build"]\n')
    declare(app, *requirements)
    app.run(f"lock --gpu none --rules rules.toml {TARGET}").expect(0)
    app.run("export uv").expect(0)
    assert f'"{constraint}",  # accelres export: old-lib' in app.read("pyproject.toml")
    assert uv_installs(app) == pins


ADDITION = """
[[tool.accelres.knowledge.addition]]
id = "plugin-lib"
when = { plugin = "" }
package = "lib"
needs = "<2"
reason = "It imports lib."
"""


@pytest.mark.parametrize(("requirements", "added"), [(["plugin"], True), (["plugin", "lib"], False)])
def test_a_package_that_only_a_rule_adds_is_installed(app, requirements, added):
    declare(app, *requirements, more=ADDITION)
    app.run(f"lock --gpu none {TARGET}").expect(0)
    app.run("export uv").expect(0)
    assert ("lib<2" in parse_toml(app.read("pyproject.toml"), "")["project"]["dependencies"]) == added
    assert uv_installs(app) == {"plugin": "2.0", "lib": "1.0"}
    app.run("lock --check").expect(0)
    app.run("export uv --check").expect(0)
    app.write("pyproject.toml", app.read("pyproject.toml").replace('"plugin",', '"certifi",'))
    app.run("export uv").expect(0)
    assert ("lib" in uv_installs(app)) != added


def test_each_profile_gets_what_a_rule_adds(app):
    declare(app, "plugin", "trainer", more=PROFILES + ADDITION)
    app.run("export uv").expect(0)
    assert uv_installs(app, "--extra", "laptop")["lib"] == uv_installs(app, "--extra", "cluster")["lib"] == "1.0"


def test_computed_dependencies_cannot_take_what_a_rule_adds(app):
    dynamic = '[tool.setuptools.dynamic]\ndependencies = { file = "needs.txt" }\n'
    app.write("needs.txt", "plugin")
    app.write("pyproject.toml", f'[project]\nname = "app"\ndynamic = ["dependencies"]\n{dynamic}{ADDITION}')
    app.run(f"export uv --gpu none {TARGET}").expect(0, "uv will not install lib<2")


def test_uv_does_not_trade_a_dated_release_for_a_newer_dependency(app):
    dated = [
        *(
            Wheel("old-model", v, ["base", "lib"], uploaded=day)
            for v, day in (("1", "2021-03-01"), ("2", "2025-03-01"))
        ),
        Wheel("lib", "1", uploaded="2020-01-01"),
        Wheel("lib", "2", ["base<2"], uploaded="2021-01-01"),
        Wheel("lib", "3", uploaded="2025-01-01"),
        *(Wheel("base", v, uploaded=day) for v, day in (("1", "2021-01-01"), ("2", "2025-01-01"))),
    ]
    with serve({"simple": dated}, json=True) as index:
        app.use_index(f"{index.url}/simple")
        declare(app, "old-model==1")
        app.run(f"lock --gpu none {TARGET}").expect(0)
        app.run("export uv").expect(0)
        assert uv_installs(app) == app.pins == {"old-model": "1", "lib": "2", "base": "1"}


def test_a_rule_is_exported_though_another_package_did_its_work(app):
    rule = 'id = "old-base"\nwhen = { torch = "" }\npackage = "base"\nneeds = "<2"\nreason = "It breaks."\n'
    wheels = [Wheel("frames", "1"), Wheel("frames", "2", ["base<2"]), Wheel("base", "1"), Wheel("base", "2")]
    with serve({"simple": [*wheels, torch_wheel("2.8.0", "cu128", labelled=False)]}) as index:
        app.use_index(f"{index.url}/simple")
        declare(app, "base", "frames", "torch==2.8.0", more=f"[[tool.accelres.knowledge.bound]]\n{rule}")
        app.run(f"export uv --gpu h100 {TARGET}").expect(0)
        assert uv_installs(app) == {"base": "1", "frames": "2", "torch": "2.8.0"}


def test_rocm_keeps_one_triton(app):
    declare(app, "torch==2.8.0", "kernels")
    app.run(f"export uv --gpu mi300x --rocm 6.4.1 {TARGET}").expect(0)
    assert [name for name in uv_installs(app) if "triton" in name] == [TRITON]


def test_a_source_of_the_users_is_kept_if_right_and_reported_if_replaced(app, server):
    own = f'[[tool.uv.index]]\nname = "mine"\nurl = "{server.url}/whl/cpu/"\nexplicit = true\n'
    declare(app, "torch==2.8.0", more=f'{own}\n[tool.uv.sources]\nTorch = {{ index = "mine" }}  # light\n')
    assert "replaced" not in app.run(f"export uv --gpu none {TARGET}").expect(0).err
    assert 'Torch = { index = "mine" }  # light' in app.read("pyproject.toml")
    app.run(f"export uv --gpu mi300x --torch-backend rocm6.4 {TARGET}").expect(0, "source of torch was replaced")
    assert uv_installs(app)["torch"] == "2.8.0+rocm6.4" and "# light" in app.read("pyproject.toml")
    assert '# was: { index = "mine" }' in app.read("pyproject.toml")


def test_older_pythons_are_left_out_of_uvs_lock(app):
    declare(app, "torch==2.8.0", python=">=3.8")
    report = json.loads(app.run(f"export uv --gpu none {TARGET} --format json").expect(0).out)
    assert report["decisions"][0]["constraints"] == ["torch==2.8.0+cpu"]
    uv = parse_toml(app.read("pyproject.toml"), "")["tool"]["uv"]
    assert uv["environments"] == [f"python_version >= '{PYTHON}'"]
    assert uv_installs(app) == {"torch": "2.8.0+cpu"}


def test_line_ends_and_byte_order_mark_are_kept(app):
    file = declare(app, "torch==2.8.0")
    file.write_bytes(file.read_text().replace("\n", "\r\n").encode("utf-8-sig"))
    app.run(f"export uv --gpu none {TARGET}").expect(0)
    data = file.read_bytes()
    assert data.startswith(b"\xef\xbb\xbf[project]") and data.count(b"\n") == data.count(b"\r\n")
    app.run(f"export uv --gpu none {TARGET} --check").expect(0)


def test_what_uv_cannot_see_is_reported(app):
    declare(app)
    app.write("requirements.in", "torch==2.8.0")
    app.write("caps.txt", "lib<2")
    app.run(f"lock requirements.in -c caps.txt --gpu none {TARGET} -o pylock.toml").expect(0)
    app.run("export uv pylock.toml").expect(0, "uv does not read requirements.in", "--constraint is not passed on")
    app.run("export uv pylock.toml --gpu h100").expect(2, "--gpu cannot change a lock that is named")


@pytest.mark.parametrize(
    ("text", "message"),
    [(None, "no pyproject.toml"), ("[project\n", "pyproject.toml:1"), ("[tool.ruff]\n", "needs a [project] table")],
)
def test_an_unusable_pyproject_is_bad_input(app, text, message):
    app.write("requirements.in", "lib")
    if text:
        app.write("pyproject.toml", text)
    app.run(f"export uv --gpu none {TARGET}").expect(2, message)


@pytest.mark.parametrize("profiles", ["", PROFILES])
def test_pins_keep_every_version(app, profiles):
    declare(app, "trainer", "lib", more=profiles + '[dependency-groups]\ndev = ["plugin"]\n')
    app.write("old.txt", "lib<2\nplugin<2")
    app.run(f"lock -c old.txt --group dev {'' if profiles else f'--gpu none {TARGET}'}").expect(0)
    app.run("export uv --pins").expect(0)
    extra = ["--extra", "laptop"] if profiles else []
    app.call(sys.executable, "-m", "uv", "lock", "--python", sys.executable).expect(0)
    listed = app.call(sys.executable, "-m", "uv", "export", "--no-hashes", *extra).expect(0, "torch==2.8.0+cpu").out
    assert "lib==1.0" in listed and "plugin==1.0" in listed
    app.run("lock --check").expect(0)
    app.run("export uv").expect(0, "Wrote")
    assert "lib==" not in app.read("pyproject.toml")
    app.call(sys.executable, "-m", "uv", "export", "--no-hashes", *extra).expect(0, "lib==1.0")
