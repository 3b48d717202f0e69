"""Which code sets a bound. Every case is run with the text sieve and without it."""

from textwrap import dedent

import pytest

from accelres.knowledge.database import Knowledge
from accelres.scan import command as scanning

NORM = ("torch.nn.RMSNorm", ">=2.4.0")
MESH = ("torch.distributed.fsdp.FullyShardedDataParallel(device_mesh=)", ">=2.2.0")
FSDP = "from torch.distributed.fsdp import FullyShardedDataParallel as FSDP\n"


@pytest.fixture(params=["parsed", "sieved"])
def scan(request, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    if request.param == "sieved":
        monkeypatch.setattr(scanning, "PARSE_ALL_BELOW", 0)

    def run(code, **others):
        for name, text in {"train": code, **others}.items():
            (tmp_path / f"{name}.py").write_text(dedent(text))
        result = scanning.scan(["."], Knowledge.load())
        assert not result.findings
        return result

    return run


@pytest.mark.parametrize(
    ("code", "expected", "line"),
    [
        ("import torch\ntorch.nn.RMSNorm(8)", NORM, 2),
        ("import torch as th\nth.nn.RMSNorm(8)", NORM, 2),
        ("import os, torch.nn as layers\nlayers.RMSNorm", NORM, 2),
        ("from torch import nn\nclass Norm(nn.RMSNorm): ...", NORM, 2),
        ("from torch.nn import (\n    Linear,  # (dense)\n    RMSNorm as Norm,\n)", NORM, 3),
        ("from torch.nn import Linear, \\\n    RMSNorm", NORM, 2),
        ("from torch.nn import *\nRMSNorm(8)", NORM, 2),
        ("import torch\nlayers = torch.nn\nagain = layers\nagain.RMSNorm(8)", NORM, 4),
        ("import torch\nnorm = (torch.nn\n    .RMSNorm(8))", NORM, 2),
        ("def build():\n    return nn.RMSNorm(8)\nfrom torch import nn", NORM, 2),
        ("import torch\ndef build(norm: torch.nn.RMSNorm): ...", NORM, 2),
        ("import torch\ntorch.nn.RMSNorm.no_such_thing", NORM, 2),
        ("import torch\nf'{torch.nn.RMSNorm}'", NORM, 2),
        (FSDP + "FSDP(\n    model,\n    device_mesh=mesh,\n)", MESH, 4),
        (FSDP + "FSDP(wrap(model, ':)'), device_mesh=mesh)", MESH, 2),
        (FSDP + "import functools\nfunctools.partial(FSDP, device_mesh=mesh)", MESH, 3),
        (
            FSDP + "class Mine(FSDP):\n    def __init__(self):\n        super().__init__(device_mesh=None)",
            MESH,
            4,
        ),
        (
            "import torch.nn.functional as F\nF.scaled_dot_product_attention(q, k, v, enable_gqa=True)",
            ("torch.nn.functional.scaled_dot_product_attention(enable_gqa=)", ">=2.5.0"),
            2,
        ),
        ("from torch._six import string_classes", ("torch._six", "<2.0.0"), 1),
        (
            "from torchvision.transforms.functional_tensor import rgb_to_grayscale",
            ("torchvision.transforms.functional_tensor", "<0.17.0"),
            1,
        ),
        # These look like guards, but say nothing about torch's version.
        ("import torch\nif torch.cuda.is_available():\n    torch.nn.RMSNorm", NORM, 3),
        ("import torch\nif hasattr(config, 'norm'):\n    torch.nn.RMSNorm", NORM, 3),
        ("import torch\nprint(torch.__version__)\ntorch.nn.RMSNorm", NORM, 3),
        ("import sys, torch\nif sys.version_info < (3, 9):\n    raise OSError\ntorch.nn.RMSNorm", NORM, 4),
        ("import torch\ncheck_min_version('4.40')\ntorch.nn.RMSNorm", NORM, 3),
        ("import torch\ntry:\n    torch.nn.RMSNorm\nexcept KeyboardInterrupt:\n    pass", NORM, 3),
        ("import torch\ntry:\n    torch.nn.RMSNorm\nfinally:\n    pass", NORM, 3),
        ("try:\n    import torch\nexcept ImportError:\n    torch = None\ntorch.nn.RMSNorm", NORM, 5),
        ("import torch\nif hasattr(torch, 'compile'):\n    pass\ntorch.nn.RMSNorm", NORM, 4),
        ("import torch\ndef f():\n    if torch.__version__ < '2':\n        return\ntorch.nn.RMSNorm", NORM, 5),
        ("import torch\ntorch.nn.RMSNorm  # accelres: ignore[other-rule]", NORM, 2),
        ("import torch\ndef new():\n    torch.nn.RMSNorm\nif HAS_NEW:\n    new()\nnew()", NORM, 3),
    ],
)
def test_a_use_sets_a_bound(scan, code, expected, line):
    bound = scan(code).bounds[0]
    assert (bound.what, bound.specifier, bound.place) == (*expected, ("train.py", line))


@pytest.mark.parametrize(
    "code",
    [
        "try:\n    NEW\nexcept AttributeError:\n    pass",
        "try:\n    from torch._six import inf\nexcept ImportError:\n    NEW",
        "try:\n    from torch.nn import RMSNorm\nexcept ImportError:\n    RMSNorm = None\nRMSNorm(8, eps=1)",
        "try:\n    from torch.nn import RMSNorm\n    OK = True\nexcept ImportError:\n    OK = False\nif OK:\n    NEW",
        "def f():\n    try:\n        from torch.nn import RMSNorm\n    except ImportError:\n        return\n    NEW",
        "with contextlib.suppress(AttributeError):\n    NEW",
        "if hasattr(torch.nn, 'RMSNorm'):\n    NEW",
        "if not hasattr(torch.nn, 'RMSNorm'):\n    pass\nelse:\n    NEW",
        "if getattr(torch.nn, 'RMSNorm', None) is not None:\n    NEW",
        "norm = NEW if 'RMSNorm' in dir(torch.nn) else None",
        "hasattr(torch.nn, 'RMSNorm') and isinstance(layer, NEW)",
        "[NEW for _ in layers if hasattr(torch.nn, 'RMSNorm')]",
        "if torch.__version__ >= '2.4':\n    NEW",
        "if int(torch.__version__.split('.')[1]) >= 4:\n    NEW",
        "if version.parse(torch.__version__) < version.parse('2.4'):\n    pass\nelif fast:\n    NEW",
        "if Version(importlib.metadata.version('torch')) >= Version('2.4'):\n    NEW",
        "major, minor = map(int, torch.__version__.split('.')[:2])\nif minor >= 4:\n    NEW",
        "modern = torch.__version__ >= '2.4'\nfast = modern and big\ndef f():\n    if fast:\n        NEW",
        "from .utils import is_torch_greater_or_equal\nif is_torch_greater_or_equal('2.4'):\n    NEW",
        "from .utils import _TORCH_GREATER_EQUAL_2_4\nif _TORCH_GREATER_EQUAL_2_4:\n    NEW",
        "def f():\n    if recent():\n        NEW\ndef recent():\n    return torch.__version__ >= '2.4'",
        "class A:\n    def g(s):\n        s.on = hasattr(torch, 'x')\n    def f(s):\n        return s.on and NEW",
        "def f():\n    if torch.__version__ < '2.4':\n        return None\n    return NEW",
        "def f():\n    assert torch.__version__ >= '2.4'\n    return NEW",
        "def f():\n    require_version('torch>=2.4')\n    return NEW",
        "@pytest.mark.skipif(torch.__version__ < '2.4', reason='old')\ndef test():\n    NEW",
        "def inner():\n    NEW\ndef outer():\n    inner()\nif torch.__version__ >= '2.4':\n    outer()",
        "if 'weights_only' in inspect.signature(torch.load).parameters:\n    torch.load(f, mmap=True)",
        "if TYPE_CHECKING:\n    from torch.nn import RMSNorm\ndef f(norm: 'RMSNorm'): ...",
        "from __future__ import annotations\ndef f(norm: NEW) -> NEW: ...",
        "def f():\n    norm: NEW = build()",
        "if not hasattr(torch.nn, 'RMSNorm'):\n    NEW = Mine\nNEW(8)",
        "NEW  # accelres: ignore",
        "NEW(  # noqa  # accelres: ignore[torch-api]\n    8,\n)",
        "from torch.nn import RMSNorm  # accelres: ignore\nRMSNorm(8)",
        "# NEW\ntext = 'NEW'",
        "from torch import nn\ndef f(nn):\n    return nn.RMSNorm",
        "from torch import nn\nfrom flax import linen as nn\nnn.RMSNorm",
        "from .torch import nn\nnn.RMSNorm",
        "torch.no_such_name(no_such_keyword=1)\ntorch.load(f, no_such_keyword=1)",
        "torch.nn.Linear(1, 2, bias=False)",
        "torch.ops.aten.anything",
    ],
)
def test_no_bound(scan, code):
    assert scan("import torch\n" + code.replace("NEW", NORM[0])).bounds == ()


def test_a_module_that_is_only_imported_under_a_guard_sets_no_bound(scan):
    guarded = "import torch\nif torch.__version__ >= '2.4':\n    from . import modern"
    assert scan(guarded, modern="from torch.nn import RMSNorm").bounds == ()
    assert scan(guarded, other="from .modern import RMSNorm").bounds[0].place == ("modern.py", 1)


def test_each_name_is_reported_once_and_the_highest_floor_comes_first(scan):
    code = "import torch\ntorch.compile\ntorch.nn.RMSNorm\ntorch.compiler.set_stance\ntorch.nn.RMSNorm"
    assert [(bound.specifier, bound.place.line) for bound in scan(code).bounds] == [
        (">=2.6.0", 4),
        (">=2.4.0", 3),
        (">=2.0.0", 2),
    ]


@pytest.mark.parametrize(
    ("code", "resumes"),
    [
        ("trainer.train(resume_from_checkpoint=True)", True),
        ("path = args.resume_from_checkpoint", True),
        ("options = {'resume_from_checkpoint': path}", True),
        ("trainer.train(resume_from_checkpoint=False)", False),
        ("trainer.train()  # resume_from_checkpoint=True", False),
    ],
)
def test_resuming_is_a_feature(scan, code, resumes):
    assert scan(code).features == ({"checkpoint-resume": ("train.py", 1)} if resumes else {})


@pytest.mark.parametrize(
    ("code", "features"),
    [
        ("import torch.utils.cpp_extension", {"cpp-extension"}),
        ("from torch.utils.cpp_extension import load", {"cpp-extension"}),
        ("from torch.utils import cpp_extension", {"cpp-extension"}),
        ("import torch as th; th.onnx.export(model)", {"onnx-export"}),
        ("import torch; torch.onnx.is_in_onnx_export()", set()),
        ("try:\n    import torch.utils.cpp_extension\nexcept ImportError:\n    pass", set()),
    ],
)
def test_a_part_of_torch_is_a_feature_however_it_is_spelt(scan, code, features):
    assert scan(code).features.keys() == features


@pytest.mark.parametrize(
    ("code", "trains"),
    [
        ("from transformers import Trainer, TrainingArguments", True),
        ("import trl; trl.SFTTrainer(model)", True),
        ("from lightning import Trainer", False),
        ("if TYPE_CHECKING:\n    from transformers import TrainingArguments", False),
    ],
)
def test_the_trainer_of_transformers_is_a_feature(scan, code, trains):
    assert scan(code).features == ({"trainer": ("train.py", 1)} if trains else {})
