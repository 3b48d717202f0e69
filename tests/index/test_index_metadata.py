import io
import random
import zipfile
import zlib

import pytest
from kit.index import Sdist, Wheel, corrupt, status

from accelres.index import limits
from accelres.index.archives.archive import open_local
from accelres.index.metadata.core import parse_core_metadata
from accelres.model.demand import DeclaredMetadata
from accelres.model.errors import BadMetadataError, NeedsBuildError, NetworkError

NOISE = random.Random(0).randbytes(3 * 2**20)
LARGE = Wheel("app", "1", ["lib>=2"], files={"app/blob": NOISE})


def first_file(index, name="app"):
    return index.listing(name).files(0)[0]


def test_markers_and_extras_are_evaluated_for_each_target(host, client):
    lines = ["lib>=2", "colorama; os_name == 'nt'", "plot[all]<3; extra == 'viz'"]
    server = host(Wheel("app", "1", lines, extras=["viz"], requires_python=">=3.9"))
    for platform, offline, names in [("linux", False, ["lib"]), ("windows", True, ["lib", "colorama"])] * 2:
        index = client(server, platform=platform, offline=offline)
        metadata = index.metadata("app", "1", first_file(index))
        assert [dependency.name for dependency in metadata.dependencies] == names
        assert {extra: list(map(str, added)) for extra, added in metadata.extras.items()} == {"viz": ["plot[all]<3"]}
        assert metadata.requires_python == ">=3.9"


@pytest.mark.parametrize("sidecars", ["announced", "unannounced"])
def test_a_sidecar_spares_the_wheel(host, client, needs, sidecars):
    server = host(LARGE, sidecars=sidecars)
    assert needs(client(server)) == ["lib>=2"]
    assert server.requests[1:] == [f"/simple/{LARGE.filename}.metadata"]


def test_sidecars_are_not_guessed_at_for_ever(host, client, needs):
    server = host(*(Wheel(f"app{number}", "1") for number in range(6)))
    index = client(server)
    for number in range(6):
        needs(index, f"app{number}")
    assert [sum(path.endswith(ending) for path in server.requests) for ending in (".metadata", ".whl")] == [2, 6]


@pytest.mark.parametrize("fault", [corrupt, status(404), status(500), status(200, "Name: app\nVersion: 1\n")])
def test_a_bad_sidecar_gives_way_to_the_wheel(host, client, needs, fault):
    server = host(LARGE, sidecars="announced")
    server.fail(r"\.metadata$", fault)
    assert needs(client(server)) == ["lib>=2"]


@pytest.mark.parametrize("as_json", [False, True])
@pytest.mark.parametrize("ranges", ["all", "explicit"])
def test_ranges_read_little_of_a_large_wheel(host, client, needs, ranges, as_json):
    server = host(LARGE, ranges=ranges, json=as_json)
    assert needs(client(server)) == ["lib>=2"]
    assert server.bytes_sent < len(LARGE.content) / 8


def test_metadata_is_found_at_the_start_of_a_wheel_with_many_members(host, client, needs):
    files = {"app-1.dist-info/METADATA": LARGE.metadata, "app/vendor/x-1.dist-info/METADATA": "Name: x"}
    files |= {f"app/module_{number}.py": "" for number in range(6000)}
    assert needs(client(host(Wheel("app", "1", files=files)))) == ["lib>=2"]


def test_an_ignored_range_means_a_download_but_not_of_torch(host, client, needs, monkeypatch):
    monkeypatch.setattr(limits, "WHOLE_TORCH_BYTES", 2**20)
    index = client(host(LARGE, Wheel("torch", "2.6", files=LARGE.files), ranges=None))
    assert needs(index) == ["lib>=2"]
    with pytest.raises(NetworkError, match=r"torch-2\.6.* can only be downloaded whole"):
        needs(index, "torch")


@pytest.mark.parametrize(
    "text",
    [
        "",
        "Name: other\nVersion: 1\n",
        "Name: app\nVersion: 2\n",
        "Name: app\nVersion: one\n",
        "Metadata-Version: 3.0\nName: app\nVersion: 1\n",
        "Name: app\nVersion: 1\nRequires-Dist: lib >>> 2 ?\n",
    ],
)
def test_malformed_metadata_is_an_error_that_names_the_file(host, client, needs, text):
    server = host(Wheel("app", "1", files={"app-1.dist-info/METADATA": text}))
    with pytest.raises(BadMetadataError, match=f"{server.url}/simple/app-1"):
        needs(client(server))


def test_folded_fields_are_joined_and_the_description_is_not_read():
    text = b"name: A_b\r\nVersion: 1\r\nLicense: x\r\n  Name: y\r\n"
    text += b"Requires-Dist: c;\r\n\tos_name=='nt'\r\n\r\nRequires-Dist: d"
    assert parse_core_metadata(text)[:3] == ("a-b", "1", ("c; os_name=='nt'",))


@pytest.mark.parametrize("ending", [".tar.gz", ".zip"])
@pytest.mark.parametrize("states", ["PKG-INFO", "egg-info"])
@pytest.mark.parametrize("requires", [["lib>=2"], []])
def test_an_sdist_is_read_without_building(host, client, needs, ending, states, requires):
    assert needs(client(host(Sdist("app", "1", requires, states=states, ending=ending)))) == requires


def test_sections_of_requires_txt_become_markers(host, client):
    lines = ["lib", "[:os_name == 'nt' or python_version < '3']", "colorama", "[viz:os_name == 'posix']", "plot"]
    index = client(host(Sdist("app", "1", lines, states="egg-info")))
    metadata = index.metadata("app", "1", first_file(index))
    assert [[need.name for need in group] for group in (metadata.dependencies, metadata.extras["viz"])] == [
        ["lib"],
        ["plot"],
    ]


def test_static_dependencies_in_pyproject_are_enough(host, client, needs):
    files = {"pyproject.toml": '[project]\nname = "app"\ndependencies = ["lib"]'}
    assert needs(client(host(Sdist("app", "1", states=None, files=files)))) == ["lib"]


@pytest.mark.parametrize(
    "files",
    [
        {},
        {"vendor/other.egg-info/requires.txt": "lib"},
        {"app.egg-info/SOURCES.txt": "app.egg-info/requires.txt"},
        {"pyproject.toml": '[project]\ndynamic = ["dependencies"]'},
    ],
)
def test_an_sdist_that_states_nothing_needs_consent_or_a_declaration(host, client, needs, files):
    server = host(Sdist("app", "1", states=None, files=files))
    with pytest.raises(NeedsBuildError) as failure:
        needs(client(server))
    assert "--build app" in failure.value.hint
    declared = (DeclaredMetadata("app", ">1", ("wrong",)), DeclaredMetadata("app", "<2", ("lib",)))
    assert needs(client(server, declared_metadata=declared)) == ["lib"]


def test_only_replaced_metadata_overrules_a_wheel(host, client, needs):
    server, substitute = host(Wheel("app", "1", ["lib"])), (DeclaredMetadata("app", "", ("other",)),)
    assert needs(client(server, declared_metadata=substitute)) == ["lib"]
    assert needs(client(server, replaced_metadata=substitute)) == ["other"]


def test_build_runs_the_sdists_backend(host, client, needs, monkeypatch, tmp_path):
    monkeypatch.setenv("UV_PYTHON_DOWNLOADS", "never")
    backend = """import pathlib
def prepare_metadata_for_build_wheel(folder, config_settings=None):
    info = pathlib.Path(folder, "app-1.dist-info")
    info.mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\\nName: app\\nVersion: 1\\nRequires-Dist: computed\\n")
    return info.name
"""
    project = '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]'
    server = host(Sdist("app", "1", states=None, files={"pyproject.toml": project, "backend.py": backend}))
    assert needs(client(server, build=("app",))) == ["computed"]


@pytest.mark.parametrize("states", ["PKG-INFO", "egg-info"])
def test_a_large_sdist_is_streamed_only_as_far_as_the_answer(host, client, needs, states):
    sdist = Sdist("app", "1", ["lib"], states=states, files={"blob": NOISE + bytes(2**23)})
    server = host(sdist)
    server.fail(r"\.gz$", lambda handler, healthy: handler.send(healthy, healthy.body[: 2**20]))
    assert needs(client(server)) == ["lib"]


@pytest.mark.parametrize("kind", [Wheel, Sdist])
def test_members_of_an_archive_are_read(host, client, kind):
    files = {"a.py": b"one", "blob": NOISE, "z.py": b"two"}
    index = client(host(kind("app", "1", files=files)))
    archive = index.open_archive(first_file(index))
    stored = {name: name if kind is Wheel else f"app-1/{name}" for name in files}
    assert set(stored.values()) < set(archive.names())
    assert archive.read_many(stored.values()) == {stored[name]: data for name, data in files.items()}
    assert b"".join(archive.stream(stored["blob"])) == NOISE
    assert (archive.size(stored["z.py"]), archive.crc(stored["z.py"])) == (3, zlib.crc32(b"two"))
    with pytest.raises(KeyError):
        archive.read("absent")


def test_neighbours_share_a_request_and_distant_members_do_not(host, client):
    early, late = ({f"{folder}/{number}.py": f"x = {number}" for number in range(50)} for folder in "az")
    server = host(Wheel("app", "1", files={**early, "blob": NOISE, **late, "blob2": NOISE}))
    index = client(server)
    archive = index.open_archive(first_file(index))
    server.requests.clear()
    assert archive.read_many([*late, *early])["z/7.py"] == b"x = 7"
    assert (len(server.requests), server.bytes_sent < 2**20) == (2, True)


def test_zip64_is_read(tmp_path, monkeypatch):
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 10)
    with zipfile.ZipFile(tmp_path / "a.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("first", "x" * 100)
        archive.writestr("second", "y" * 100)
    assert b"PK\x06\x06" in (tmp_path / "a.zip").read_bytes()
    assert open_local(tmp_path / "a.zip").read("second") == b"y" * 100


@pytest.mark.parametrize(
    ("distribution", "limit", "value"),
    [
        (Wheel("app", "1", ["lib"] * 500), "METADATA_BYTES", 1000),
        (Wheel("app", "1"), "DIRECTORY_BYTES", 10),
        (Sdist("app", "1", ["lib"] * 500), "METADATA_BYTES", 1000),
        (Sdist("app", "1", states=None, files={"zeros": bytes(5000)}), "SDIST_BYTES", 1000),
        (Sdist("app", "1", states=None, files=dict.fromkeys("abcdef", "")), "MEMBERS", 3),
    ],
)
def test_archives_beyond_a_limit_are_refused(host, client, needs, monkeypatch, distribution, limit, value):
    monkeypatch.setattr(limits, limit, value)
    with pytest.raises(BadMetadataError, match=r"larger than|has over"):
        needs(client(host(distribution)))


def test_a_member_that_understates_its_size_is_refused(tmp_path):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("bomb", bytes(2**24))
        archive.getinfo("bomb").file_size = 10
    (tmp_path / "a.zip").write_bytes(buffer.getvalue())
    with pytest.raises(BadMetadataError, match="larger than it claims"):
        open_local(tmp_path / "a.zip").read("bomb")


@pytest.mark.parametrize("kind", [Wheel, Sdist])
def test_no_damage_to_an_archive_gives_another_error(tmp_path, kind):
    name, whole = kind("app", "1").filename, kind("app", "1").content
    chance, refused = random.Random(1), 0
    for _ in range(200):
        data = bytearray(whole[: chance.choice([len(whole), chance.randrange(1, len(whole))])])
        for _ in range(3):
            data[chance.randrange(len(data))] = chance.choice([0, 255, chance.randrange(256)])
        (tmp_path / name).write_bytes(data)
        try:
            archive = open_local(tmp_path / name)
            archive.read_many(archive.names())
        except BadMetadataError:
            refused += 1
    assert refused > 100
