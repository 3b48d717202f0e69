import pytest

from accelres.knowledge.api_history import PACKAGES
from accelres.knowledge.api_table import read_releases, write_releases
from accelres.knowledge.database import Knowledge
from accelres.knowledge.tables import bundled_tables

FSDP = "torch.distributed.fsdp.FullyShardedDataParallel"


@pytest.mark.parametrize(
    ("dotted", "keyword", "specifier"),
    [
        ("torch.nn.Linear", "bias", ""),
        ("torch.compile", None, ">=2.0.0"),
        ("torch._six", None, "<2.0.0"),
        (FSDP, "device_mesh", ">=2.2.0"),
        (f"{FSDP}.__init__", "device_mesh", ">=2.2.0"),
        ("torch.distributed.device_mesh.init_device_mesh", None, ">=2.2.0"),
        ("torch.distributed.tensor.DTensor", None, ">=2.5.0"),
        ("torch.distributed.fsdp.fully_shard", None, ">=2.6.0"),
        ("torch.float8_e4m3fn", None, ">=2.1.0"),  # in the binary before it was in the stub
        ("torch.float8_e4m3fnuz", None, ">=2.2.0"),
        ("torch.Tensor.register_post_accumulate_grad_hook", None, ">=2.1.0"),
        ("torch.utils.data.Sampler.__init__", None, ""),  # object's, once its own was removed
        ("torch.nn.Linear.compile", None, ">=2.1.0"),  # inherited
        ("torch.int1", None, ">=2.6.0"),  # in no stub
        ("torch.accelerator", None, ">=2.6.0"),
        ("torch.has_cuda", None, ""),  # kept alive by a module's __getattr__
        ("torch.load", "mmap", ""),  # older releases pass it on through **pickle_load_args
        ("torch.nn.functional.scaled_dot_product_attention", "scale", ">=2.1.0"),
        ("torchvision.transforms.v2", None, ">=0.15.0"),
        ("torchvision.models.resnet50", "weights", ""),
        ("torchvision.models.resnet50", "pretrained", None),
        ("torch.nonsense", None, None),
        ("torch.nn.Linear", "nonsense", None),
        ("torch.ops.aten.add", None, None),
    ],
)
def test_ranges(dotted, keyword, specifier):
    assert Knowledge().api(dotted.partition(".")[0]).specifier(dotted, keyword) == specifier


@pytest.mark.parametrize("name", ["", ".", "numpy.array", "torch.", "torch..nn", 'torch."', "torch.\udcff"])
def test_what_is_no_name_is_unknown(name):
    history = Knowledge().api("torch")
    assert (history.available(name), history.is_module(name), history.find(name)) == (None, False, [])


def test_a_gap_is_spelled_by_series_or_by_release():
    history = Knowledge().api("torch")
    assert history.range_of(("2.0.1", "2.2.0", "2.2.2")) == ">=2.0.1,!=2.1.*,!=2.2.1,<2.3.0"


def test_modules_and_suffixes():
    history = Knowledge().api("torch")
    assert history.is_module("torch.distributed.device_mesh") and not history.is_module("torch.nn.Linear")
    assert history.find("FullyShardedDataParallel.__init__")[0] == f"{FSDP}.__init__"
    assert history.find("Tensor.nbytes")[0] == "torch.Tensor.nbytes"


def test_every_set_of_releases_is_read_as_written():
    assert all(read_releases(write_releases(releases, 7), 7) == releases for releases in range(2**7))


def test_the_tables_are_sorted_and_small():
    tables = [(bundled_tables().root / "api" / f"{package}.jsonl").read_bytes() for package in PACKAGES]
    assert all(table.splitlines()[1:] == sorted(table.splitlines()[1:]) for table in tables)
    assert sum(map(len, tables)) < 3_000_000
