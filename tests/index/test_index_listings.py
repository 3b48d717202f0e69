import json

import pytest
from kit.index import Sdist, Wheel, status
from kit.project import closed_port

from accelres.model.errors import InputError, NetworkError, UnreachableError
from accelres.model.release import HAS_WHEEL, NEAR_WHEEL, NO_RELEASES, PRERELEASE, YANKED

both_forms = pytest.mark.parametrize("as_json", [False, True], ids=["html", "json"])


def filenames(listing, position=0):
    return [file.filename for file in listing.files(position)]


@both_forms
def test_releases_come_newest_first_with_their_flags(host, client, as_json):
    wheel = Wheel("My.App", "1.10", uploaded="2024-05-06")
    server = host(
        Wheel("My.App", "1.9", yanked="broken"),
        Sdist("My.App", "1.10.0", uploaded="2024-05-07"),
        wheel,
        Wheel("My.App", "2.0RC1"),
        Sdist("My.App", "1.8"),
        Wheel("My.App", "1.8", tag="cp39-cp39-manylinux_2_17_x86_64"),
        Sdist("My.App", "1.7"),
        Wheel("My.App", "1.7", tag="cp312-cp312-win_amd64"),
        json=as_json,
    )
    listing = client(server).listing("my-app")
    assert listing.versions[0] == "2.0rc1"
    assert list(listing.flags) == [HAS_WHEEL | PRERELEASE, HAS_WHEEL, HAS_WHEEL | YANKED, NEAR_WHEEL, 0]
    assert filenames(listing, 1) == [wheel.filename, "my_app-1.10.0.tar.gz"]
    assert listing.files(1)[0][1:3] == (f"{server.url}/simple/{wheel.filename}", wheel.sha256)
    assert (listing.dates[1], listing.location) == ("2024-05-06", f"{server.url}/simple")


@pytest.mark.parametrize(
    ("python", "platform", "tag", "installs"),
    [
        ("3.12", "linux", "cp312-cp312-manylinux1_x86_64", True),
        ("3.12", "linux", "cp312-cp312-linux_x86_64", True),
        ("3.12", "linux", "cp38-abi3-manylinux_2_28_x86_64", True),
        ("3.12", "linux", "cp38-abi3-manylinux_2_31_x86_64", False),
        ("3.12", "linux", "cp313-abi3-manylinux_2_17_x86_64", False),
        ("3.12", "linux", "cp312-cp312-musllinux_1_1_x86_64", False),
        ("3.12", "x86_64-manylinux_2_31", "py2.py3-none-manylinux_2_34_x86_64.manylinux_2_31_x86_64", True),
        ("3.8", "aarch64-unknown-linux-gnu", "cp38-cp38-manylinux2014_aarch64", True),
        ("3.12", "x86_64-unknown-linux-musl", "cp312-cp312-musllinux_1_1_x86_64", True),
        ("3.12", "x86_64-unknown-linux-musl", "cp312-cp312-manylinux_2_17_x86_64", False),
        ("3.12", "macos", "cp312-none-macosx_11_0_arm64", True),
        ("3.12", "macos", "cp312-cp312-macosx_10_9_universal2", True),
        ("3.12", "macos", "cp312-cp312-macosx_15_0_arm64", False),
        ("3.12", "x86_64-apple-darwin", "cp312-cp312-macosx_10_9_x86_64", True),
        ("3.12", "windows", "cp312-cp312-win_amd64", True),
        ("3.12", "windows", "cp312-cp312-win32", False),
        ("3.13t", "linux", "cp313-cp313t-linux_x86_64", True),
        ("3.13t", "linux", "cp38-abi3-linux_x86_64", False),
        ("3.13", "linux", "cp313-cp313t-linux_x86_64", False),
        ("3.12", "linux", "py2-none-any", False),
    ],
)
def test_tags_are_those_of_the_target(tmp_path, client, python, platform, tag, installs):
    Wheel("app", "1.0", tag=tag).save(tmp_path / "wheels")
    listing = client(None, python, platform, find_links=(str(tmp_path / "wheels"),)).listing("app")
    assert list(listing.versions) == (["1.0"] if installs else [])
    assert ("1.0" in listing.unusable()) != installs


def test_the_most_specific_wheel_and_then_the_highest_build_is_first(host, client):
    best_first = [
        "10-cp312-cp312-linux_x86_64",
        "9-cp312-cp312-linux_x86_64",
        "cp312-cp312-linux_x86_64",
        "py3-none-any",
    ]
    wheels = [Wheel("app", "1.0", tag=tag) for tag in best_first]
    assert filenames(client(host(*wheels[::-1])).listing("app")) == [wheel.filename for wheel in wheels]


@both_forms
def test_a_yanked_file_is_dropped_where_its_release_has_another(host, client, as_json):
    server = host(Wheel("app", "1.0", tag="cp312-none-any", yanked=True), Wheel("app", "1.0"), json=as_json)
    listing = client(server).listing("app")
    assert (list(listing.flags), filenames(listing)) == ([HAS_WHEEL], ["app-1.0-py3-none-any.whl"])


@both_forms
def test_each_version_left_out_has_a_reason(host, client, as_json):
    server = host(
        Wheel("app", "5", uploaded="2025-01-02T00:00:00Z"),
        Wheel("app", "4", requires_python=">=3.13", uploaded="2024-01-01"),
        Wheel("app", "3", tag="cp312-cp312-win_amd64", uploaded="2024-01-01"),
        Sdist("app", "2", uploaded="2024-01-01"),
        Wheel("app", "1", requires_python="nonsense", uploaded="2025-01-01T23:59:59.9Z"),
        json=as_json,
    )
    index = client(server, exclude_newer="2025-01-01", only_binary=(":all:",))
    assert (list(index.listing("app").versions), index.warnings) == (["1"], [])
    assert index.listing("app").unusable() == {
        "5": "was published after the --exclude-newer date",
        "4": "needs Python >=3.13",
        "3": "has no wheel for Python 3.12 on x86_64-unknown-linux-gnu",
        "2": "has only an sdist, which --only-binary rules out",
    }


def test_a_name_outranks_all_in_the_choice_of_formats(host, client):
    server = host(Wheel("app", "1"), Sdist("app", "1"))
    assert filenames(client(server, only_binary=(":all:",), no_binary=("app",)).listing("app")) == ["app-1.tar.gz"]


def test_a_cut_off_may_be_a_time_in_any_zone(host, client):
    server = host(
        Wheel("app", "1", uploaded="2025-01-01T09:59:00Z"), Wheel("app", "2", uploaded="2025-01-01T10:01:00Z")
    )
    assert list(client(server, exclude_newer="2025-01-01T12:00:00+02:00").listing("app").versions) == ["1"]


def test_an_index_without_upload_times_is_not_cut_and_is_named_once(host, client):
    server = host(Wheel("app", "1"), Wheel("lib", "1"))
    for index in (client(server, exclude_newer="2020-01-01") for _ in ("cold", "warm")):
        assert [list(index.listing(name).versions) for name in ("app", "lib")] == [["1"], ["1"]]
        assert [server.url in warning.cause for warning in index.warnings] == [True]


@pytest.mark.parametrize("day", ["0001-01-01", "9999-12-31", "2024-13-45"])
def test_an_impossible_upload_date_counts_as_none(host, client, day):
    assert list(client(host(Wheel("app", "1", uploaded=day), json=True)).listing("app").dates) == [""]


def test_a_private_package_is_not_taken_from_a_later_index(host, client):
    private, public = host(Wheel("app", "1")), host(Wheel("app", "99"), Wheel("lib", "2"))
    index = client(public, extra_index_urls=(f"{private.url}/simple/",))
    assert [list(index.listing(name).versions) for name in ("app", "lib")] == [["1"], ["2"]]
    assert public.requests == ["/simple/lib/"]


@pytest.mark.parametrize("code", [401, 403, 500])
def test_a_failing_index_is_never_skipped(host, client, code):
    private, public = host(Wheel("app", "1")), host(Wheel("app", "99"))
    private.fail("", status(code))
    with pytest.raises(NetworkError, match=private.url):
        client(public, extra_index_urls=(f"{private.url}/simple",)).listing("app")
    assert not public.requests


def test_a_bound_package_comes_from_its_index_or_not_at_all(host, client):
    private, public = host(Wheel("app", "1")), host(Wheel("app", "99"), Wheel("lib", "2"))
    index = client(public, package_indexes=dict.fromkeys(["app", "lib"], f"{private.url}/simple"))
    assert (list(index.listing("app").versions), index.listing("lib")) == (["1"], NO_RELEASES)


def test_find_links_add_to_the_index(host, client, tmp_path, needs):
    Wheel("app", "3", ["local"]).save(tmp_path / "my wheels")
    Wheel("app-extras", "9").save(tmp_path / "my wheels")
    server = host(folders={"simple": [Sdist("app", "2"), Wheel("app", "1")], "flat": [Wheel("app", "2.0")]})
    index = client(server, find_links=(str(tmp_path / "my wheels"), f"{server.url}/flat/"))
    listing = index.listing("app")
    assert (list(listing.versions), list(listing.flags)) == (["3", "2.0", "1"], [HAS_WHEEL] * 3)
    assert filenames(listing, 1) == ["app-2.0-py3-none-any.whl", "app-2.tar.gz"]
    assert needs(index) == ["local"]


def test_an_index_can_be_a_folder(tmp_path, client, needs):
    app, lib = Wheel("app", "1", ["lib"]), Wheel("lib", "1")
    app.save(tmp_path / "files")
    lib.save(tmp_path / "simple" / "lib")
    (tmp_path / "simple" / "app").mkdir()
    (tmp_path / "simple" / "app" / "index.html").write_text(f'<a href="../../files/{app.filename}">x</a>')
    index = client((tmp_path / "simple").as_uri())
    assert (needs(index), index.listing("other")) == (["lib"], NO_RELEASES)
    assert index.sha256(index.listing("lib").files(0)[0]) == lib.sha256


def test_a_missing_folder_is_an_error_not_an_empty_index(tmp_path, client):
    gone = str(tmp_path / "gone")
    for index, error in ((client(gone), NetworkError), (client(None, find_links=(gone,)), InputError)):
        with pytest.raises(error, match="gone does not exist"):
            index.listing("app")


def test_html_as_other_servers_write_it(host, client):
    server = host()
    page = """<HTML><head><base href="/files/"></head><!-- <a href="app-9.tar.gz">old</a> -->
        <A data-requires-python=">=3.8" HREF='app-3%2Bcpu-py3-none-any.whl?a=1&amp;b=2#md5=00'>another name</A>
        <a href=app-2.zip data-yanked>x</a> <a href="../">up</a> <a href="app-1-py2.7.egg">x</a>
        <a href="App-1.0-1.tar.gz">x</a> <a href="app-not.a.version.tar.gz">x</a> <a href="app_other-7.tar.gz">x</a>
        </HTML>"""
    server.fail("", status(200, page))
    listing = client(server).listing("app")
    assert list(listing.versions) == ["3+cpu", "2", "1.0.post1"]
    assert listing.files(0)[0][1:3] == (f"{server.url}/files/app-3%2Bcpu-py3-none-any.whl?a=1&b=2", None)
    assert listing.flags[1] == YANKED


@pytest.mark.parametrize("page", ["<html><h1>Links for app</h1></html>", '{"meta": {}, "files": []}'])
def test_a_project_may_have_no_files(host, client, page):
    server = host()
    server.fail("", status(200, page))
    assert not client(server).listing("app").versions


def test_a_page_of_fifty_thousand_files_is_read(host, client):
    tags = [f"cp3{minor}-none-any" for minor in range(5, 15)]
    names = [f"app-1.{number}-{tag}.whl" for number in range(5000) for tag in tags]
    server = host()
    server.fail("", status(200, json.dumps({"files": [{"filename": name, "url": name} for name in names]})))
    listing = client(server).listing("app")
    assert (len(listing.versions), filenames(listing)) == (5000, ["app-1.4999-cp312-none-any.whl"])


def test_all_files_ignores_target_and_date(host, client):
    server = host(Wheel("app", "2", tag="cp39-cp39-win32", uploaded="2030-01-01", yanked=True), Sdist("app", "1"))
    found = client(server, exclude_newer="2020-01-01").all_files("app")
    assert [entry[1:] for entry in found] == [("2", "2030-01-01T12:00:00Z", True), ("1", "", False)]


@pytest.mark.parametrize(
    ("root", "channel", "page"),
    [
        ("https://me:secret@example.org/whl/", "stable", "https://example.org/whl/cpu/torch/"),
        ("https://example.org/whl", "nightly", "https://example.org/whl/nightly/cpu/torch/"),
        ("https://example.org/whl/test", "test", "https://example.org/whl/test/cpu/torch/"),
        ("https://example.org/torch-{backend}/simple", "stable", "https://example.org/torch-cpu/simple/torch/"),
        ("https://example.org/torch-{backend}/simple", "test", "https://example.org/torch-cpu/simple/torch/"),
        ("https://example.org/{channel}-{backend}", "test", "https://example.org/test-cpu/torch/"),
    ],
)
def test_torch_pages_follow_mirror_and_channel(client, root, channel, page):
    assert client(None, torch_index_url=root, torch_channel=channel).torch_page("torch", "cpu") == page


def test_a_torch_page_yields_only_its_backends_files(host, client):
    links = {
        "torch": [
            "cu124/torch-2.6.0%2Bcu124",
            "cu124/torch-2.5.1",
            "cpu/torch-2.4.0",
            "torch-2.0.1",
            "cu124/torch-2.7%2Bcpu",
        ],
        "pytorch-triton": ["pytorch_triton-3.0"],
    }
    server = host(missing=403)
    for name, paths in links.items():
        anchors = [f'<a href="/whl/{path}-py3-none-any.whl" data-upload-time="2030-01-01T00:00:00Z">' for path in paths]
        server.fail(f"cu124/{name}/", status(200, "".join(anchors)))
    index = client(None, torch_index_url=f"{server.url}/whl", exclude_newer="2020-01-01")
    assert list(index.torch_listing("torch", "cu124").versions) == ["2.6.0+cu124", "2.5.1"]
    assert list(index.torch_listing("pytorch-triton", "cu124").versions) == ["3.0"]
    assert (index.torch_page_exists("cu124"), index.torch_page_exists("cu118")) == (True, False)
    assert index.torch_listing("torch", "cu118") is NO_RELEASES


def test_an_unreachable_torch_index_says_so(client):
    with pytest.raises(UnreachableError, match="/whl/cpu/torch/"):
        client(None, torch_index_url=f"{closed_port()}/whl").torch_listing("torch", "cpu")


def test_a_folder_offers_files_that_its_page_omits(tmp_path, client):
    listed, _ = (Wheel("app", version).save(tmp_path / "wheels") for version in "12")
    (tmp_path / "wheels" / "index.html").write_text(f'<a href="{listed.name}" data-yanked>', encoding="utf-16")
    listing = client(None, find_links=(str(tmp_path / "wheels"),)).listing("app")
    assert (list(listing.versions), list(listing.flags)) == (["2", "1"], [HAS_WHEEL, HAS_WHEEL | YANKED])
