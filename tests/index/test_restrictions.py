"""A restriction in uv's or pip's settings is honoured, or the command stops. The real tools are the reference."""

import json
import subprocess
import sys
from datetime import date, timedelta
from pathlib import Path

import pytest
from kit.index import Sdist, Wheel, serve, status

from accelres.index.addresses import Addresses
from accelres.index.cache import Cache
from accelres.index.children import child_variables
from accelres.index.configuration import IndexConfig, uv_default_index
from accelres.index.http.access import Access
from accelres.index.opening import open_index
from accelres.inputs.installers.terms import Terms
from accelres.inputs.reading import read_inputs
from accelres.model.demand import Inputs
from accelres.model.errors import InputError, NetworkError, RefusalError
from accelres.model.progress import SILENT
from accelres.model.settings import Settings
from accelres.model.target import Platform, Target
from accelres.support.files import uv_binary

OLD, NEW = (str(date.today() - timedelta(days=days)) for days in (100, 1))
SAME = Wheel("copied", "1", uploaded=OLD)
PUBLIC = [
    *(Wheel("lib", "1", uploaded=OLD), Wheel("lib", "2", uploaded=OLD), Wheel("lib", "3", uploaded=NEW)),
    *(Wheel("core", "1", ["lib"], uploaded=OLD), Wheel("core", "99", uploaded=OLD)),
    *(Wheel("built", "1", uploaded=OLD), Sdist("built", "2", uploaded=OLD), SAME, Wheel("copied", "2", uploaded=OLD)),
]
USER, PIP = "../no-config/uv/uv.toml", "../no-config/pip/pip.conf"


@pytest.fixture
def server(project):
    with serve({"simple": PUBLIC, "private": [Wheel("core", "1"), Wheel("lib", "0.1"), SAME]}, json=True) as server:
        project.use_index(f"{server.url}/simple")
        project.env["ACCELRES_GPU"] = "none"
        yield server


@pytest.fixture
def opened(isolated, server, project, monkeypatch):
    def open_here(inputs=None, **options):
        for name, value in project.env.items():
            if name.startswith(("UV_", "PIP_", "XDG_")):
                monkeypatch.setenv(name, value)
        monkeypatch.chdir(project.path)
        settings = Settings(cache_dir=project.env["ACCELRES_CACHE_DIR"], **options)
        return open_index(settings, Target("3.12", Platform.parse("linux")), SILENT, inputs)

    return open_here


def configure(project, server, place, text):
    text = text.replace("PRIVATE", f"{server.url}/private")
    if place.isupper():
        project.env[place] = text
    else:
        project.write(place, text)


@pytest.mark.parametrize(
    ("place", "text", "pin"),
    [
        ("uv.toml", "[[index]]\nurl = 'PRIVATE'", "core==1"),
        (USER, "extra-index-url = ['PRIVATE']", "core==1"),
        ("UV_INDEX", "corp=PRIVATE", "core==1"),
        (USER, "[[index]]\nname = 'corp'\nurl = 'PRIVATE'\nexplicit = true", "core==99"),
        ("pyproject.toml", "[tool.uv]\nexclude-newer = '1 week'", "lib==2"),
        ("UV_EXCLUDE_NEWER", "P7D", "lib==2"),
        (USER, "exclude-newer-package = {lib = '7 days'}", "lib==2"),
        ("uv.toml", "exclude-newer = '7 days'\nexclude-newer-package = {lib = false}", "lib==3"),
        (USER, "no-build = true", "built==1"),
        ("uv.toml", "[pip]\nonly-binary = ['built']", "built==1"),
        ("uv.toml", "constraint-dependencies = ['lib<2']", "lib==1"),
        ("UV_CONSTRAINT", "limits.txt", "lib==1"),
        ("PIP_CONSTRAINT", "limits.txt", "lib==1"),
        ("PIP_ONLY_BINARY", ":all:", "built==1"),
        (PIP, "[install]\nuploaded-prior-to = P7D", "lib==2"),
    ],
)
def test_a_lock_takes_what_the_real_tool_takes(project, server, place, text, pin):
    name, version = pin.split("==")
    configure(project, server, place, text)
    project.write("limits.txt", "lib<2")
    project.write("requirements.in", name)
    if "pip" in place.lower():
        command = (sys.executable, "-m", "pip", "install", "--dry-run", "--ignore-installed", name)
        project.call(*command).expect(0, f"Would install {name}-{version}")
    else:
        project.call(uv_binary(), "pip", "compile", "requirements.in", "--python", sys.executable).expect(0, f"{pin}\n")
    project.run("lock --no-verify").expect(0)
    assert project.pins[name] == version


def test_pips_extra_index_supplies_what_it_does_not_merely_copy(project, server, opened):
    configure(project, server, "PIP_EXTRA_INDEX_URL", "PRIVATE")
    with opened() as index:
        assert (list(index.listing("core").versions), list(index.listing("copied").versions)) == (["1"], ["2", "1"])


def test_a_cooldown_stops_at_an_index_without_times_unless_that_is_exempt(project, server, opened):
    configure(project, server, USER, "exclude-newer = '7 days'\n[[index]]\nurl = 'PRIVATE'")
    with opened() as index, pytest.raises(RefusalError, match="no upload times"):
        index.listing("core")
    configure(project, server, USER, "exclude-newer = '7 days'\n[[index]]\nurl = 'PRIVATE'\nexclude-newer = false")
    with opened() as index:
        assert list(index.listing("core").versions) == ["1"]


def test_only_the_user_lifts_the_users_cooldown(project, server, opened):
    project.env["UV_EXCLUDE_NEWER"] = "7 days"
    for origin, newest in (("lock", "2"), ("flag", "3")):
        with opened(exclude_newer="false", origins={"exclude_newer": origin}) as index:
            assert index.listing("lib").versions[0] == newest


def test_an_index_that_must_have_a_login_is_not_asked_without(project, server, opened):
    text = "keyring-provider = 'disabled'\n[[index]]\nurl = 'PRIVATE'\nauthenticate = 'always'"
    configure(project, server, "uv.toml", text)
    with opened() as index, pytest.raises(NetworkError, match="no login"):
        index.listing("core")
    assert not server.requests


def test_a_login_that_uv_has_saved_is_used(project, server, opened):
    project.env["UV_CREDENTIALS_DIR"] = str(project.path / "logins")
    project.call(uv_binary(), "auth", "login", server.url, "--username", "me", "--password", "s3cret").expect(0)
    with opened() as index:
        assert "//me:s3cret@" in child_variables(index.config, project.path)["UV_DEFAULT_INDEX"]


@pytest.mark.parametrize(
    "body",
    [
        json.dumps({"files": [], "project-status": {"status": "quarantined", "reason": "malware"}}),
        '<meta name="pypi:project-status" content="quarantined">'
        '<meta name="pypi:project-status-reason" content="malware">',
    ],
)
def test_a_quarantine_outlasts_the_cached_page(server, opened, body):
    with opened() as index:
        assert index.listing("lib").versions
    server.fail("/simple/lib/", status(200, body.encode()))
    for options in ({"refresh": True}, {"offline": True}):
        with opened(**options) as index, pytest.raises(RefusalError, match=r"quarantined lib \(malware\)"):
            index.listing("lib")


@pytest.mark.parametrize(
    ("url", "is_sent"),
    [
        ("https://other.example/${TOKEN}", False),
        ("https://me:${TOKEN}@other.example/simple", False),
        ("https://${TOKEN}.other.example/simple", False),
        ("${MIRROR}.other.example/${TOKEN}", False),
        ("git+https://other.example/${TOKEN}?@own.example/a", False),
        ("git+https://other.example?${TOKEN}@own.example/a", False),
        ("git+https://github.com/someone/${TOKEN}", False),
        ("git+https://${TOKEN}@github.com/someone/a", True),
        ("https://me:${TOKEN}@own.example:8443/simple", True),
        ("${MIRROR}/${TOKEN}", True),
        ("wheels/${TOKEN}", True),
    ],
)
def test_a_variable_goes_only_to_a_host_of_the_users(isolated, monkeypatch, url, is_sent):
    monkeypatch.setenv("TOKEN", "s3cret")
    monkeypatch.setenv("MIRROR", "https://mirror.example")
    try:
        Addresses(own_hosts={"own.example"}).check_variables(url)
        refusal = ""
    except RefusalError as error:
        refusal = f"{error} {error.hint}"
    assert (not refusal, "s3cret" in refusal) == (is_sent, False)


def test_a_projects_url_needs_consent_to_read_a_variable(opened, monkeypatch):
    monkeypatch.setenv("TOKEN", "s3cret")
    with serve({}) as other:
        inputs = Inputs(extra_index_urls=(f"{other.url}/${{TOKEN}}",))
        with pytest.raises(RefusalError, match="TOKEN"):
            opened(inputs)
        monkeypatch.setenv("ACCELRES_VARIABLE_HOSTS", "127.0.0.1")
        with opened(inputs) as index:
            index.listing("lib")
        assert "s3cret" in str(other.requests)


def test_a_child_trusts_a_companys_authority_beside_the_usual_ones(isolated, tmp_path, monkeypatch):
    for name in ("SSL_CERT_FILE", "SSL_CERT_DIR"):
        monkeypatch.delenv(name, raising=False)
    (tmp_path / "company.pem").write_text("the company's")
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(tmp_path / "company.pem"))
    bundle = Path(child_variables(IndexConfig(None), tmp_path)["SSL_CERT_FILE"]).read_text(encoding="utf-8")
    assert "the company's" in bundle
    assert "BEGIN CERTIFICATE" in bundle


def test_a_lock_keeps_its_bindings_and_meets_the_limits_of_where_it_is_installed(project, server):
    index = f"[[tool.uv.index]]\nname = 'corp'\nurl = '{server.url}/private'\nexplicit = true\n"
    app = "[project]\nname = 'app'\nversion = '1'\ndependencies = ['core', 'lib']\n"
    project.write("pyproject.toml", f"{app}{index}[tool.uv.sources]\ncore.index = 'corp'\n")
    project.run("lock --no-verify").expect(0)
    assert project.pins == {"core": "1", "lib": "3"}
    (project.path / "pyproject.toml").unlink()
    project.run("download -d wheels").expect(0)
    project.env["UV_EXCLUDE_NEWER"] = "7 days"
    project.run("download -d wheels --exclude-newer-package core=false").expect(1, "lib 3 was published after")


def test_uv_is_asked_for_its_own_default_once(isolated, tmp_path, monkeypatch):
    monkeypatch.setenv("UV_DEFAULT_INDEX", "http://example.org/simple")
    answer = uv_default_index(Cache(tmp_path))
    assert answer.startswith("https://")
    monkeypatch.delattr(subprocess, "Popen")
    assert uv_default_index(Cache(tmp_path)) == answer


def test_codeartifact_always_gets_a_login():
    assert Access(Terms()).authentication("https://a-1.d.codeartifact.eu-west-1.amazonaws.com/pypi/b/") == "always"


def test_a_variable_cannot_name_a_package():
    with pytest.raises(InputError, match="cannot name a package"):
        read_inputs((), text="lib-${PATH}")


def test_a_build_gets_its_settings_and_constraints_though_others_may_not_be_built(project, server):
    wheel = Wheel("app", "1")
    backend = f"""
import os, lib, importlib.metadata as m
def build_editable(folder, config_settings=None, *_, **__):
    open({str(project.path / "seen")!r}, "w").write(str([m.version("lib"), os.environ["MODE"], config_settings["k"]]))
    open(folder + "/{wheel.filename}", "wb").write({wheel.content!r})
    return {wheel.filename!r}
"""
    project.write("backend.py", backend)
    system = "[build-system]\nrequires = ['lib']\nbuild-backend = 'backend'\nbackend-path = ['.']\n"
    project.write("pyproject.toml", f"[project]\nname = 'app'\nversion = '1'\n{system}")
    settings = "extra-build-variables.app.MODE = 'fast'\nconfig-settings-package.app.k = 'v'\n"
    project.write("uv.toml", f"no-build = true\nbuild-constraint-dependencies = ['lib!=2']\n{settings}")
    project.write(PIP, "[install]\nuploaded-prior-to = P7D")
    project.run("sync --no-verify").expect(0)
    assert project.read("seen") == "['1', 'fast', 'v']"
