"""The one reader of uv's and pip's settings, and the table that classes them."""

import os
import re
import subprocess
import sys
import time
from pathlib import Path

import pytest

from accelres.inputs.installers import files, table
from accelres.inputs.installers.terms import Terms
from accelres.inputs.reading import read_inputs
from accelres.model.cutoff import Cutoff, limit_text
from accelres.model.errors import InputError, RefusalError
from accelres.project.project import Project
from accelres.support.files import uv_binary


@pytest.fixture
def write(tmp_path, monkeypatch):
    def save(name, text, encoding="utf-8"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text, encoding=encoding)

    for name in filter(re.compile("PIP_|UV_|ACCELRES_").match, list(os.environ)):
        monkeypatch.delenv(name)
    for name in ("HOME", "USERPROFILE", "APPDATA", "XDG_CONFIG_HOME", "XDG_CONFIG_DIRS"):
        monkeypatch.setenv(name, str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PIP_CONFIG_FILE", str(tmp_path / "pip.conf"))
    return save


def test_the_environment_outranks_files_and_uv_outranks_pip(write, monkeypatch):
    steps = [
        lambda url: write("pip.conf", f"[global]\nindex-url = {url}  # ours"),
        lambda url: write("pip.conf", f"[install]\nindex_url = {url}\n[global]\nindex-url = x", "utf-16"),
        lambda url: write("home/uv/uv.toml", f'index-url = "{url}"'),
        lambda url: write("pyproject.toml", f'[[tool.uv.index]]\nurl = "{url}"\ndefault = true'),
        lambda url: write("uv.toml", f'index-url = "x"\r\n[pip]\r\nindex-url = "{url}"', "utf-8-sig"),
        lambda url: monkeypatch.setenv("PIP_INDEX_URL", url),
        lambda url: monkeypatch.setenv("UV_INDEX_URL", url),
        lambda url: monkeypatch.setenv("UV_DEFAULT_INDEX", url),
    ]
    for number, step in enumerate(steps):
        step(f"https://example.org/{number}")
        assert Terms.read().default_index.url == f"https://example.org/{number}"


def test_extra_indexes_are_gathered_from_everywhere(write, monkeypatch):
    write("pip.conf", "[global]\nextra-index-url =\n  https://b.example\n  https://c.example")
    write("uv.toml", 'find-links = ["wheels"]')
    monkeypatch.setenv("UV_INDEX", "my-corp=https://me@d.example")
    monkeypatch.setenv("UV_INDEX_MY_CORP_PASSWORD", "a/b")
    assert [(index.kind, index.url) for index in Terms.read().indexes] == [
        ("extra", "https://me:a%2Fb@d.example"),
        ("flat", "wheels"),
        ("extra", "https://b.example"),
        ("extra", "https://c.example"),
    ]


def test_a_project_lifts_uvs_limit_as_in_uv_but_not_pips(write):
    write("home/uv/uv.toml", 'no-build = true\nexclude-newer = "30 days"')
    write("pip.conf", "[install]\nuploaded-prior-to = P3D\nonly-binary = a,:none:,B_c")
    assert (Terms.read().exclude_newer, Terms.read().only_binary) == ("30 days", (":all:", "b-c"))
    write("uv.toml", "no-build = false\nexclude-newer = false")
    assert (Terms.read().exclude_newer, Terms.read().only_binary) == ("P3D", ("b-c",))


@pytest.mark.parametrize(
    ("name", "text", "place"),
    [
        ("pip.conf", "index-url = https://me:s3cret@example.org", "pip.conf:1"),
        ("pip.conf", "[global]\ns3cret", "pip.conf:2"),
        ("uv.toml", "\nindex-url = s3cret", "uv.toml:2"),
        ("uv.toml", "index = [3]", "uv.toml"),
    ],
)
def test_broken_configuration_is_placed_but_not_quoted(write, name, text, place):
    write(name, text)
    with pytest.raises(InputError, match=place) as failure:
        Terms.read()
    assert "s3cret" not in str(failure.value)


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("[tool.uv.audit]\nmalware-check = true", "malware-check"),
        ("[[tool.uv.index]]\nurl = 'https://a.example'\nproxy-for = 'b'", "proxy-for"),
        ("[tool.uv]\nno-sources = true\nsources.a.path = 'a'", "no-sources"),
    ],
)
def test_a_restriction_that_cannot_be_followed_stops(write, text, name):
    write("pyproject.toml", text)
    with pytest.raises(RefusalError, match=name):
        Terms.read().require_honoured()


@pytest.mark.parametrize(
    ("platform", "file"),
    [("win32", "home/pip/pip.ini"), ("darwin", "shared/pip/pip.conf"), ("darwin", "home/.config/pip/pip.conf")],
)
def test_pips_files_on_other_systems(write, monkeypatch, tmp_path, platform, file):
    write(file, "[global]\nindex-url = https://mirror.example")
    monkeypatch.setenv("APPDATA", str(tmp_path / "roaming"))
    monkeypatch.setenv("XDG_DATA_DIRS", str(tmp_path / "shared"))
    monkeypatch.delenv("XDG_CONFIG_HOME")
    monkeypatch.setattr(files.sys, "platform", platform)
    assert files.pip_setting("index-url") == "https://mirror.example"


def test_macos_has_a_system_file(write, monkeypatch):
    monkeypatch.setattr(files.sys, "platform", "darwin")
    monkeypatch.setattr(files, "_is_file", lambda path: True)
    assert Path("/Library/Application Support/pip/pip.conf") in files.pip_files()


def test_the_roots_uv_toml_is_an_input_and_expands_no_variable(write):
    write("uv.toml", "constraint-dependencies = ['a<2']\n[[index]]\nurl = 'https://a.example/${HOME}'")
    inputs = read_inputs((), text="a", root=Path())
    assert (str(inputs.constraints[0]), inputs.extra_index_urls) == ("a<2", ("https://a.example/$%7BHOME}",))


def test_uvs_variables_stand_for_options_unless_a_flag_is_against_them(write, monkeypatch):
    for name in ("UV_LOCKED", "UV_NO_DEV"):
        monkeypatch.setenv(name, "1")
    monkeypatch.setenv("UV_NO_GROUP", "docs lint")
    settings = Project.load({}).settings
    assert (settings.locked, settings.no_dev, settings.no_group) == (True, True, ("docs", "lint"))
    settings = Project.load({"frozen": True, "group": ("dev", "docs")}).settings
    assert (settings.locked, settings.no_dev, settings.no_group) == (False, False, ("lint",))


@pytest.mark.parametrize("text", ["7 days", "1 week", "P7D", "P1W", "PT168H", "6d 24h", "7 Days ago"])
def test_durations(text):
    assert 0 <= time.time() - 7 * 86400 - Cutoff.parse(text).timestamp < 3700


@pytest.mark.parametrize("value", ["1 month", "P1M", "P", "7", "", True, "2025-13-01", "9999-12-31"])
def test_what_is_no_limit_is_refused(value):
    with pytest.raises(ValueError, match="write a date"):
        limit_text(value)


def test_the_table_has_every_option_of_the_installed_pip():
    code = "from pip._internal.commands import create_command as c; print(*c('install').parser.option_list_all)"
    listed = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    options = set(re.findall(r"--([\w-]+)", listed))
    assert "index-url" in options
    assert options - table.PIP_KEYS.keys() - table.PIP_SPELLINGS.keys() == set()


def test_the_table_has_every_variable_in_the_help_of_the_installed_uv():
    commands = (["pip", "install"], ["pip", "compile"], ["sync"], ["run"], ["lock"])
    texts = [subprocess.check_output([uv_binary(), "help", *words], text=True) for words in commands]
    variables = set(re.findall(r"env:\s+(UV_\w+)", "".join(texts)))
    assert "UV_INDEX" in variables
    assert variables - table.UV_VARIABLES.keys() - table.UV_SPELLINGS.keys() == set()
