"""`accelres.api`, and `lock --resolver resolvelib`."""

import os
import re
from pathlib import Path
from unittest import mock

import pytest
import resolvelib
from kit import torch_index
from kit.index import Wheel, serve
from packaging.requirements import Requirement

from accelres import api

TARGET = {"gpu": "none", "python_version": "3.12", "python_platform": "linux"}
WHEELS = [
    Wheel("app", "1", ["torch<2.3", "numpy"]),
    *(Wheel("numpy", version) for version in ("1.26.4", "2.2.6")),
    *(Wheel(name, "70") for name in ("packaging", "setuptools")),
]
EXPECTED = {"app": "1", "torch": "2.2.1+cpu", "numpy": "1.26.4"}


@pytest.fixture(autouse=True)
def indexes(project, monkeypatch):
    builds = torch_index.folders(versions=("2.2.1", "2.6.0"), pythons=("3.12",), dependencies=False)
    with serve({"simple": WHEELS}) as index, torch_index.serve_torch(builds) as torch:
        project.use_index(f"{index.url}/simple")
        project.env["ACCELRES_TORCH_INDEX_URL"] = f"{torch.url}/whl"
        monkeypatch.chdir(project.path)
        with mock.patch.dict(os.environ, project.env, clear=True):
            yield


@pytest.mark.parametrize("resolver", ["accelres", "resolvelib"])
def test_lock_follows_the_hardware_and_the_rules_and_writes_nothing(project, resolver):
    result = api.lock([Requirement("app")], resolver=resolver, **TARGET)
    assert EXPECTED.items() <= result.versions.items() and result.backend == "cpu"
    assert "numpy==1.26.4" in result.text and not list(project.path.iterdir())


@pytest.mark.parametrize("resolver", ["accelres", "resolvelib"])
def test_a_conflict_is_raised_with_its_cause(resolver):
    with pytest.raises(api.Conflict, match=r"torch<2\.3"):
        api.lock(["app", "torch>=2.6"], resolver=resolver, **TARGET)


def test_an_unknown_option_is_an_error_that_names_it():
    with pytest.raises(api.Error, match="colour"):
        api.lock(["app"], colour="red")


def test_check_returns_findings(project):
    project.write("requirements.txt", "torch==2.1.2\ntorchvision==0.17.0\n")
    findings = api.check("requirements.txt")
    assert [finding.severity for finding in findings if "torchvision" in finding.cause] == ["error"]


def test_the_provider_takes_plain_requirements():
    with api.provider(**TARGET) as provider:
        result = resolvelib.Resolver(provider, resolvelib.BaseReporter()).resolve([Requirement("app")], max_rounds=500)
        versions = {name: candidate.version for name, candidate in provider.packages(result).items()}
    assert EXPECTED.items() <= versions.items()


def test_both_engines_write_the_same_lock(project):
    project.write("requirements.in", "app")
    target = "--gpu none --python-version 3.12 --python-platform linux"
    project.run(f"lock {target}").expect(0)
    ours = project.pins
    project.run(f"lock {target} --upgrade --resolver resolvelib").expect(0)
    assert project.pins == ours


def test_every_public_name_is_documented():
    page = (Path(__file__).parents[1] / "docs" / "reference" / "api.md").read_text(encoding="utf-8")
    assert set(api.__all__) <= set(re.findall(r"`(\w+)", page))
