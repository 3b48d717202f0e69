import pytest
from packaging.requirements import Requirement
from packaging.version import Version

from accelres.knowledge.database import Knowledge
from accelres.knowledge.vocabulary import in_family, is_accelerator_requirement
from accelres.model.build import Backend
from accelres.model.target import Platform, Target

KNOWLEDGE = Knowledge()
CATALOGUE = KNOWLEDGE.catalogue
LINUX, ARM = Platform.parse("linux"), Platform.parse("aarch64-unknown-linux-gnu")
WINDOWS, MAC = Platform.parse("windows"), Platform.parse("macos")


@pytest.mark.parametrize(
    ("version", "platform", "backend"),
    [("2.5.1", LINUX, "cu124"), ("2.10.0", ARM, "cpu"), ("2.11.0", ARM, "cu130"), ("2.11.0", WINDOWS, "cpu")],
)
def test_pypi_backend_depends_on_version_and_platform(version, platform, backend):
    build = CATALOGUE.pypi_build(version, platform)
    assert (str(build.backend), build.assumed_from) == (backend, None)


def test_pypi_wheels_older_than_the_index_table_are_known_too():
    build = CATALOGUE.pypi_build("1.11.0", LINUX)
    assert (str(build.backend), build.archs[-1], build.assumed_from) == ("cu102", "7.0", None)
    assert CATALOGUE.pypi_build("1.4.0", LINUX).assumed_from == "1.6.0"
    assert next(iter(CATALOGUE.releases)) == "1.13.0"


def test_an_unknown_build_borrows_the_facts_of_the_nearest_and_says_so():
    nightly = CATALOGUE.index_build("2.3.0.dev20240309", Backend.parse("rocm6.0"), LINUX)
    assert (nightly.version, nightly.assumed_from) == ("2.3.0.dev20240309+rocm6.0", "2.3.0+rocm6.0")
    assert "gfx90a" in nightly.archs
    assert CATALOGUE.index_build("3.0.0", Backend.parse("cu139"), LINUX).assumed_from.endswith("+cu134")
    assert CATALOGUE.pypi_build("3.0.0", LINUX).assumed_from == list(CATALOGUE.releases)[-1]


def test_a_build_without_sourced_kernels_takes_those_of_its_backend():
    build = CATALOGUE.index_build("2.7.1", Backend.parse("cu128"), ARM)
    assert (build.assumed_from, "9.0" in build.archs) == ("2.9.0+cu128", True)


def test_requirements_of_a_build():
    def names(version, backend, platform=LINUX):
        lines = CATALOGUE.index_requirements(version, Backend.parse(backend), platform)
        return None if lines is None else {Requirement(line).name for line in lines}

    assert names("2.8.0", "rocm6.4") == {"pytorch-triton-rocm"}
    assert {"triton", "nvidia-cublas-cu11"} <= names("2.2.1", "cu118")
    assert {"triton", "cuda-toolkit"} <= names("2.11.0", "cu130", ARM)
    assert names("2.6.0", "cu126", WINDOWS) == names("2.6.0", "cpu") == set()
    assert names("2.14.0", "xpu") is names("2.13.0", "cu132") is names("2.6.0", "cu121") is None


@pytest.mark.parametrize(
    ("version", "backend", "python", "platform", "exists"),
    [
        ("2.1.2", "cu118", "3.11", LINUX, True),
        ("2.1.2", "cu118", "3.12", LINUX, False),
        ("2.14.1", "cu126", "3.13.2", LINUX, True),
        ("2.15.0", "cpu", "3.10", LINUX, False),
        ("2.8.0", "cu126", "3.13t", LINUX, True),
        ("2.8.0", "rocm6.4", "3.12", WINDOWS, False),
    ],
)
def test_has_wheel(version, backend, python, platform, exists):
    assert CATALOGUE.has_wheel(version, Backend.parse(backend), Target(python, platform)) is exists


@pytest.mark.parametrize(
    ("name", "version", "backend", "platform", "labelled"),
    [
        ("torch", "2.6.0", "cpu", LINUX, True),
        ("torch", "2.6.0", "cpu", MAC, False),
        ("torchvision", "0.24.1", "cu130", ARM, False),
        ("torchvision", "0.25.0", "cu130", ARM, True),
        ("xformers", "0.0.27.post2", "cu118", LINUX, True),
        ("xformers", "0.0.28.post2", "cu118", LINUX, False),
        ("triton-rocm", "3.6.0", "rocm7.1", LINUX, False),
    ],
)
def test_labels(name, version, backend, platform, labelled):
    assert CATALOGUE.is_labelled(name, version, Backend.parse(backend), platform) is labelled


def test_the_family():
    known = CATALOGUE
    assert known.family_versions("torchvision", "2.0.0") == ("0.15.1",)
    assert known.family_versions("torchaudio", "2.13.0") == ("2.11.0", "2.11.1")
    assert known.family_versions("xformers", "2.6.0", Backend.parse("cu126")) == ("0.0.29.post3",)
    assert known.family_versions("xformers", "2.6.0", Backend.parse("cpu")) == ()
    assert [in_family(name) for name in ("rocm-sdk-core", "triton-xpu", "triton", "vllm")] == [1, 1, 0, 0]
    assert [is_accelerator_requirement(name) for name in ("triton", "cuda-toolkit", "sympy")] == [1, 1, 0]
    assert known.release_date("torchvision", "0.18.0+rocm6.0") == known.release_date("torch", "2.3.0") == "2024-04-24"
    assert known.release_date("torch", "2.3.0.dev20240309+rocm6.0") == "2024-03-09"


def test_the_tables_are_consistent():
    known, index = CATALOGUE, KNOWLEDGE.tables.load("index.json")
    assert list(known.releases) == sorted(known.releases, key=Version)
    for record in index["records"]:
        version, backend = record["version"], Backend.parse(record["backend"])
        assert version in known.releases
        assert record["evidence"]
        assert all(source in index["sources"] or "/" in source for source in record["evidence"])
        for platform in (p for p in (LINUX, ARM, WINDOWS, MAC) if p.key in record["wheels"]):
            build = known.index_build(version, backend, platform)
            assert ("+" in build.version) == record["wheels"][platform.key].get("label", True), build
            assert bool(build.archs) == (backend.family in ("cuda", "rocm")), build
            assert all(map(Requirement, known.index_requirements(version, backend, platform) or ()))
    for version in known.releases:
        assert known.pypi_build(version, LINUX).archs, version
