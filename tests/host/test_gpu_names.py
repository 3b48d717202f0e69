import json

import pytest

from accelres.host.profile import named_gpus
from accelres.knowledge.gpus import gpu_named, product
from accelres.knowledge.tables import bundled_tables
from accelres.model.errors import InputError


@pytest.mark.parametrize(
    ("names", "vendor", "arch"),
    [
        (["rtx5090", "RTX 5090", "5090", "GeForce RTX 5070 Ti", "rtx5070ti", "sm_120", "12.0"], "nvidia", "sm_120"),
        (["h100", "NVIDIA H100 80GB HBM3", "sm_90", "sm90", "SM_90a", "9.0", "compute_90"], "nvidia", "sm_90"),
        (["a100", "A100-SXM4-40GB", "a100_80gb"], "nvidia", "sm_80"),
        (["a6000", "RTX A6000", "a10g"], "nvidia", "sm_86"),
        (["RTX 6000 Ada Generation", "l40s"], "nvidia", "sm_89"),
        (["Quadro RTX 6000", "Tesla T4"], "nvidia", "sm_75"),
        (["orin", "Jetson AGX Orin"], "nvidia", "sm_87"),
        (["mi250", "MI250X/MI250", "gfx90a", "gfx90a:sramecc+:xnack-"], "amd", "gfx90a"),
        (["rx7900xtx", "Radeon RX 7900 XT"], "amd", "gfx1100"),
        (["xpu", "Intel Arc Pro A40", "arc b580"], "intel", None),
        (["apple", "mps", "Apple M2 Max", "m4"], "apple", None),
    ],
)
def test_spellings(names, vendor, arch):
    assert {gpu_named(name)[:2] for name in names} == {(vendor, arch)}


@pytest.mark.parametrize(
    ("name", "hint"),
    [("h1000", "H100"), ("rtx 6000", "RTX 6000 Ada"), ("", "sm_90"), ("sm_9", "sm_90"), ("gfx000", "gfx90a")],
)
def test_unknown_names_get_a_suggestion(name, hint):
    with pytest.raises(InputError) as caught:
        gpu_named(name)
    assert hint in caught.value.hint


@pytest.mark.parametrize("name", ["NVIDIA GeForce ...", "NVIDIA RTX 5000 Embedded", "h100 a100", "NVIDIA A1000X"])
def test_an_uncertain_product_is_not_guessed(name):
    assert product(name) is None


def test_a_cut_name_counts_when_one_architecture_is_left():
    assert product("NVIDIA RTX PRO ...").arch == "sm_120"


@pytest.mark.parametrize("vendor", ["nvidia", "amd"])
def test_every_listed_product_finds_itself(vendor):
    for arch, names in json.loads((bundled_tables().root / "gpus.json").read_text())[vendor]["products"].items():
        assert [gpu_named(name) for name in names] == [(vendor, arch, name) for name in names]


def test_a_fleet_is_the_same_in_any_order():
    assert named_gpus(("b200", "v100", "V100", "sm_70")) == named_gpus(("v100,b200",))
    assert named_gpus(("cpu", "none")) == ()
