"""Whatever a lock holds, it reads back; whatever an index says, it stays text; whatever a file holds, no traceback."""

import shlex
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from accelres.lockfile.files import parse_lock, render_lock, was_edited
from accelres.model.build import Backend, Build
from accelres.model.errors import BadMetadataError, InputError
from accelres.model.lock import LearnedRule, Lock, LockedPackage, Via
from accelres.model.release import Direct, DistFile
from accelres.model.target import Gpu, Platform, Target

FORMATS = Path(__file__).parents[2] / "fixtures" / "formats"
TARGET = Target("3.12", Platform.parse("linux"))
seeded = settings(derandomize=True, max_examples=60, deadline=None, database=None)
both_formats = pytest.mark.parametrize("name", ["requirements.lock", "pylock.toml"])

names = st.sampled_from(["a", "b-c", "d2", "six", "torch", "torchvision", "zope-interface"])
versions = st.sampled_from(["1", "0.0.28.post3", "2.5.1+cu121", "1!2.0rc1", "2.3.0.dev20240309+rocm6.0"])
digests = st.binary(min_size=32, max_size=32).map(bytes.hex)
urls = st.sampled_from(["https://a.example/simple", "https://${USER}:${TOKEN}@b.example:8443/x/", "http://[::1]/y?z=1"])
paths = st.text("ab é#;[]%'\"-", min_size=1, max_size=6).map(lambda text: f"./{text}x")
prose = st.text(st.characters(exclude_categories=["Cs"], exclude_characters="@"), max_size=12)
hostile = st.lists(
    st.sampled_from(["\n", "\r", "\x0b", "\x85", "\u2028", " ", "\\", '"', "'", "#", ";", "--index-url x", "evil==1"]),
    min_size=1,
    max_size=5,
).map("".join)


@st.composite
def packages(draw):
    name, version = draw(names), draw(versions)
    via = Via(*(tuple(draw(st.lists(names, max_size=2, unique=True))) for _ in Via._fields))
    package = LockedPackage(name, version, via=via, extras=tuple(draw(st.lists(names, max_size=2, unique=True))))
    kind = draw(st.sampled_from(["index", "index", "page", "provided", "directory", "archive", "git"]))
    if kind == "provided":
        return package._replace(provided=True)
    package = package._replace(compiled=draw(st.booleans()))
    if kind == "directory":
        return package._replace(direct=Direct("directory", draw(paths), editable=draw(st.booleans())))
    if kind == "git":
        url = draw(st.sampled_from(["https://a.example/r.git", "ssh://git@a.example/r"]))
        return package._replace(direct=Direct("git", url, False, "c" * 40, draw(st.sampled_from([None, "py pkg"]))))
    filename = f"{name.replace('-', '_')}-{version}-py3-none-any.whl"
    file = DistFile(filename, f"https://a.example/{filename.replace('+', '%2B')}", draw(digests))
    direct = Direct("archive", file.url) if kind == "archive" else None
    return package._replace(files=(file,), direct=direct, find_links=draw(urls) if kind == "page" else None)


lessons = st.builds(LearnedRule, names, prose, names, prose, prose, st.booleans(), st.sampled_from(["verify", "test"]))
locks = st.builds(
    Lock,
    target=st.builds(
        Target,
        st.sampled_from(["3.8", "3.12.4", "3.13t"]),
        st.sampled_from(["linux", "macos", "windows", "aarch64-manylinux_2_35"]).map(Platform.parse),
        st.just(()) | prose.filter(bool).map(lambda name: (Gpu("amd", "gfx90a", name),)),
        *[st.sampled_from([None, "12.4"])] * 5,
    ),
    build=st.sampled_from(
        [
            None,
            Build("2.5.1", Backend.parse("cu124"), "pypi"),
            Build("2.1.2+git98a6632", Backend.parse("rocm6.0"), "environment"),
        ]
    ),
    packages=st.lists(packages(), max_size=5, unique_by=lambda package: package.name).map(sorted).map(tuple),
    options=st.dictionaries(names, st.booleans() | prose | st.lists(prose, max_size=2).map(tuple), max_size=3),
    inputs_digest=digests,
    knowledge=st.none() | st.dates().map(str),
    rules=st.lists(names, max_size=2).map(tuple),
    learned=st.lists(lessons, max_size=2).map(tuple),
    index_url=st.none() | urls,
    extra_index_urls=st.lists(urls, max_size=2).map(tuple),
    find_links=st.lists(urls | paths, max_size=2).map(tuple),
    no_index=st.booleans(),
    hashed=st.just(True),
    from_catalogue=st.booleans(),
    no_deps=st.booleans(),
)


@seeded
@given(locks)
def test_pylock_round_trips(lock):
    text = render_lock(lock, "pylock.toml")
    assert parse_lock(text, "pylock.toml") == lock
    assert not was_edited(text)


@seeded
@given(locks)
def test_requirements_round_trip_but_for_file_addresses(lock):
    text = render_lock(lock, "requirements.lock")
    again = parse_lock(text, "requirements.lock")
    assert again.hashed

    def kept(whole):
        listed = [p._replace(files=again.hashed and [file.sha256 for file in p.files]) for p in whole.packages]
        return whole._replace(packages=listed, hashed=None)

    assert kept(again) == kept(lock)
    assert render_lock(again, "requirements.lock") == text
    assert not was_edited(text)


def hostile_lock(text):
    url = f"https://user:secret@a.example/{text}"
    file = DistFile("a-1-py3-none-any.whl", url, "0" * 64)
    return Lock(
        TARGET._replace(gpus=(Gpu("nvidia", "sm_90", text),)),
        None,
        (
            LockedPackage("a", "1", (file,), Via(packages=(text,)), find_links=url),
            LockedPackage(
                "b",
                "1",
                (file,),
                Via(files=(text, url), rules=(text,)),
                direct=Direct("archive", url, subdirectory=text),
            ),
            LockedPackage("c", "1", direct=Direct("git", url, revision=text)),
            LockedPackage("d", "1", direct=Direct("directory", f"./{text}")),
            LockedPackage("e", "1", via=Via(files=(text,)), provided=True),
        ),
        {"index-url": url},
        text,
        (text,),
        (LearnedRule("a", text, "b", text, text),),
        url,
    )


@seeded
@given(hostile)
def test_text_adds_no_line_and_no_option_to_a_requirements_file(text):
    def shape(rendered):
        # As pip reads it: `splitlines`, then comments, then shell words.
        lines = [line.partition(" #")[0] for line in rendered.splitlines() if not line.lstrip().startswith("#")]
        return [len(shlex.split(line)) for line in lines]

    rendered = render_lock(hostile_lock(text), "requirements.lock")
    assert shape(rendered) == shape(render_lock(hostile_lock("plain"), "requirements.lock"))
    assert "secret" not in rendered


@both_formats
@seeded
@given(text=hostile)
def test_text_adds_no_package(name, text):
    rendered = render_lock(hostile_lock(text), name)
    assert list(parse_lock(rendered, name).pins) == list("abcde")
    assert "secret" not in rendered


@both_formats
@pytest.mark.parametrize(
    "change",
    [{"name": "a\nevil"}, {"version": "1 --no-index"}, {"extras": ("x]\n",)}, {"files": (DistFile("", "", "0\n"),)}],
)
def test_a_name_version_or_hash_that_is_none_is_refused(name, change):
    with pytest.raises(BadMetadataError, match="not a valid"):
        render_lock(Lock(TARGET, None, (LockedPackage("a", "1")._replace(**change),)), name)


@pytest.mark.parametrize("sample", ["requirements.v1.lock", "pylock.v1.toml"])
@settings(seeded, max_examples=300)
@given(st.randoms(use_true_random=True), hostile | prose | st.sampled_from(["[]", "1", "null", "{}", "true"]))
def test_a_damaged_lock_is_an_input_error_or_a_lock(sample, random, noise):
    text = (FORMATS / sample).read_text()
    start = random.randrange(len(text))
    with suppress(InputError):
        lock = parse_lock(text[:start] + noise + text[start + random.randrange(40) :], sample)
        assert lock.target.python_release >= (3,)
        assert all(package.name and package.version for package in lock.packages)
