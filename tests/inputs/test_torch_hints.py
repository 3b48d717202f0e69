import pytest

from accelres.inputs.evaluate import applies
from accelres.model.target import Platform, Target

PYTORCH = "https://download.pytorch.org/whl"
HOST = "https://example.org"


def hints(inputs):
    return [(str(hint.backend), hint.channel) for hint in inputs.backend_hints]


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        (f"--index-url {PYTORCH}/cu121", [("cu121", "stable")]),
        (f"--extra-index-url={PYTORCH}/nightly/rocm6.2.4/ # AMD", [("rocm6.2.4", "nightly")]),
        (f"-f {PYTORCH}/test/cpu/torch_test.html", [("cpu", "test")]),
        (f"-f {PYTORCH}/cu118/torch_stable.html", [("cu118", "stable")]),
        (f"-f {PYTORCH}/xpu/torchvision/", [("xpu", "stable")]),
        (f"-f {PYTORCH}/torch_stable.html", []),
        (f"-f {PYTORCH}/torch/", []),
        (f"--extra-index-url {PYTORCH}/", []),
        (f"torch --index-url {PYTORCH}/cu124", [("cu124", "stable")]),
        ("torchvision==0.20.1+CU121", [("cu121", "stable")]),
        ("torch==2.3.0.dev20240309+rocm6.0", [("rocm6.0", "nightly")]),
        (f"{PYTORCH}/cu118/torch-2.1.0%2Bcu118-cp310-cp310-linux_x86_64.whl", [("cu118", "stable")]),
        ("torch==2.1.2+git98a6632", []),
        (f"{HOST}/llama_binaries-0.9+cu124-py3-none-linux_x86_64.whl", []),
    ],
)
def test_an_index_or_a_label_names_the_backend(read, line, expected):
    inputs = read(line)
    assert hints(inputs) == expected
    assert not (inputs.index_url or inputs.extra_index_urls or inputs.find_links or inputs.package_indexes)
    assert not inputs.findings


@pytest.mark.parametrize("root", [f"{HOST}/whl", f"{HOST}/mirrors/pytorch-wheels", "http://127.0.0.1:8000/pt/whl"])
def test_a_mirror_counts_as_the_index(read, root):
    inputs = read(f"--extra-index-url {root}/cu126")
    assert (hints(inputs), inputs.extra_index_urls) == ([("cu126", "stable")], ())


@pytest.mark.parametrize(
    "url", ["https://someone.github.io/bindings/whl/cu121", f"{HOST}/whl/cu121/other-lib", f"{HOST}/whl"]
)
def test_another_projects_index_of_the_same_shape_stays_an_index(read, url):
    inputs = read(f"--extra-index-url {url}")
    assert (hints(inputs), inputs.extra_index_urls) == ([], (url,))


@pytest.mark.parametrize("page", ["nightly/torch_nightly.html", "lts/1.8/cu111", "cpu-cxx11-abi"])
def test_a_pytorch_page_that_cannot_be_followed_is_reported(read, page):
    assert "not used" in read(f"-f {PYTORCH}/{page}").findings[0].cause


def test_a_variable_can_name_the_backend_and_its_secret_stays_out(read, monkeypatch):
    monkeypatch.setenv("MIRROR", f"{HOST}/s3cret/whl/cu124")
    inputs = read("-i ${MIRROR}\ntorchtune==0.6.0+cu124")
    assert hints(inputs) == [("cu124", "stable")]
    assert "s3cret" not in repr(inputs)


@pytest.mark.parametrize(
    ("line", "torch", "backend", "abi"),
    [
        (f"{HOST}/ext-2.8+cu128torch2.9.0cxx11abiFALSE-cp312-cp312-win_amd64.whl", "==2.9.*", "cu128", None),
        (f"{HOST}/ext-2.7%2Bcu12torch2.5cxx11abiFALSE-cp312-cp312-linux_x86_64.whl", "==2.5.*", "cu12", False),
        (f"{HOST}/ext-2.8+cu13torch2.10cxx11abiTRUE-cp312-cp312-linux_x86_64.whl", "==2.10.*", "cu13", True),
        (f"{HOST}/ext-2.5+cu122torch2.2cxx11abiFALSE-cp312-cp312-linux_x86_64.whl", "==2.2.*", "cu12", False),
        (f"ext @ {HOST}/ext-0.1+cu128.torch2.7.0-cp312-cp312-linux_x86_64.whl", "==2.7.*", "cu128", None),
        (f"{HOST}/ext-0.1+rocm6.1.torch2.4.1-cp312-cp312-linux_x86_64.whl", "==2.4.*", "rocm6.1", None),
        (f"{HOST}/ext-2+cu128torch2.9.0andhigher-cp39-abi3-win_amd64.whl", ">=2.9", "cu128", None),
        ("ext==2.1.2+pt113cu117", "==1.13.*", "cu117", None),
        ("ext==0.17+torch240cu121", "==2.4.*", "cu121", None),
        ("ext==0.3+torch2.7", "==2.7.*", None, None),
        (f"-f {HOST}/whl/torch-2.4.0%2Bcu121.html", "==2.4.*", "cu121", None),
        (f"-f {HOST}/whl/torch-2.1.0+cpu.html", "==2.1.*", "cpu", None),
        (f"-f {HOST}/dist/cu118/torch2.1/index.html", "==2.1.*", "cu118", None),
        (f"-f {HOST}/wheels/py39_cu117_pyt1131/download.html", "==1.13.*", "cu117", None),
        (f"--extra-index-url {HOST}/whl/cu124/torch2.5", "==2.5.*", "cu124", None),
    ],
)
def test_what_an_extension_was_built_for_constrains_torch(read, line, torch, backend, abi):
    inputs = read(f"\n\n{line}")
    assert [(str(demand), demand.place.line) for demand in inputs.constraints] == [(f"torch{torch}", 2)]
    assert [(str(hint.backend), hint.cxx11_abi) for hint in inputs.backend_hints] == (
        [(backend, abi)] if backend else []
    )
    assert inputs.requirements or inputs.find_links or inputs.extra_index_urls


def test_the_wheels_marker_carries_over(read):
    inputs = read(f"{HOST}/ext-1+cu128torch2.9-cp312-cp312-win_amd64.whl; os_name == 'nt'")
    assert inputs.constraints[0].marker == inputs.backend_hints[0].marker == "os_name == 'nt'"


def test_an_abi_that_no_such_torch_has_is_a_warning_and_not_a_demand(read):
    inputs = read(f"{HOST}/ext-1+cu128torch2.9.0cxx11abiFALSE-cp312-cp312-linux_x86_64.whl")
    assert inputs.backend_hints[0].cxx11_abi is None
    assert "cxx11abiFALSE" in inputs.findings[0].cause


def test_an_extension_gives_way_within_its_cuda_major(read):
    assert hints(read("torch==2.6.0+cu126\next==1+cu124torch2.6")) == [("cu126", "stable"), ("cu12", "stable")]


def test_a_label_takes_the_channel_of_its_index(read):
    assert set(hints(read(f"-i {PYTORCH}/test/cu126\ntorch==2.6.0+cu126"))) == {("cu126", "test")}


def test_an_index_holds_only_where_its_labelled_pins_do(read):
    inputs = read(f"--extra-index-url {PYTORCH}/cu118\ntorch==2.0.1+cu118; sys_platform != 'darwin'")
    on = {name: Target("3.10", Platform.parse(name)) for name in ("linux", "macos")}
    assert [applies(hint.marker, on["linux"]) for hint in inputs.backend_hints] == [True, True]
    assert [applies(hint.marker, on["macos"]) for hint in inputs.backend_hints] == [False, False]


def test_a_labelled_package_outside_the_family_gets_its_own_page(read):
    assert read(f"--extra-index-url {PYTORCH}/cu126\ntorchtune==0.6.0+cu126").find_links == (
        f"{PYTORCH}/cu126/torchtune/",
    )


def test_a_label_chooses_among_several_indexes(read):
    indexes = f"--extra-index-url {PYTORCH}/cpu\n--extra-index-url {PYTORCH}/cu121\n"
    assert set(hints(read(f"{indexes}torch==2.5.1+cu121"))) == {("cu121", "stable")}
    assert len(hints(read(f"{indexes}torch==2.5.1+cu124"))) == 3
