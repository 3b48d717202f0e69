import subprocess

import pytest

from accelres.index.cache import Cache
from accelres.index.configuration import Ambient, ambient_indexes, uv_default_index
from accelres.model.errors import InputError


@pytest.fixture
def write(isolated, tmp_path, monkeypatch):
    def save(name, text, encoding="utf-8"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text, encoding=encoding)

    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PIP_CONFIG_FILE", str(tmp_path / "pip.conf"))
    return save


def test_the_environment_outranks_files_and_uv_outranks_pip(write, monkeypatch):
    steps = [
        lambda url: write("pip.conf", f"[global]\nindex-url = {url}  # ours"),
        lambda url: write("pip.conf", f"[install]\nindex_url = {url}\n[global]\nindex-url = x", "utf-16"),
        lambda url: write("home/uv/uv.toml", f'index-url = "{url}"'),
        lambda url: write("pyproject.toml", f'[[tool.uv.index]]\nurl = "{url}"\ndefault = true'),
        lambda url: write("uv.toml", f'index-url = "x"\n[pip]\nindex-url = "{url}"'),
        lambda url: monkeypatch.setenv("PIP_INDEX_URL", url),
        lambda url: monkeypatch.setenv("UV_INDEX_URL", url),
        lambda url: monkeypatch.setenv("UV_DEFAULT_INDEX", url),
    ]
    for number, step in enumerate(steps):
        step(f"https://example.org/{number}")
        assert ambient_indexes().index_url == f"https://example.org/{number}"


def test_extras_are_gathered_from_everywhere(write, monkeypatch, tmp_path):
    write(
        "pip.conf",
        "[global]\nindex-url = https://a.example\nextra-index-url =\n  https://b.example\n  https://c.example",
    )
    write("uv.toml", 'find-links = ["wheels"]\n[[index]]\nurl = "https://bound.example"\nexplicit = true')
    monkeypatch.setenv("UV_INDEX", "my-corp=https://d.example")
    monkeypatch.setenv("UV_INDEX_MY_CORP_PASSWORD", "a/b")
    monkeypatch.setenv("PIP_CONSTRAINT", "one.txt two.txt")
    found = ambient_indexes()
    assert found._replace(extra_index_urls=found.extra_index_urls[:3], find_links=found.find_links[:1]) == Ambient(
        "https://a.example",
        ("https://:a%2Fb@d.example", "https://b.example", "https://c.example"),
        (str(tmp_path / "wheels"),),
        ("one.txt", "two.txt"),
    )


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
        ambient_indexes()
    assert "s3cret" not in str(failure.value)


def test_uv_is_asked_for_its_own_default_once(isolated, tmp_path, monkeypatch):
    monkeypatch.setenv("UV_DEFAULT_INDEX", "http://example.org/simple")
    answer = uv_default_index(Cache(tmp_path))
    assert answer.startswith("https://")
    monkeypatch.delattr(subprocess, "Popen")
    assert uv_default_index(Cache(tmp_path)) == answer
