"""The packages outside torch's family that use CUDA: they fit the hardware, torch and one another."""

import sys

import pytest
from kit.index import Wheel, serve
from kit.project import closed_port
from kit.torch_index import folders, serve_torch

H100, V100 = "--gpu h100 --driver 580.95.05", "--gpu v100 --driver 580.95.05"
OLD_DRIVER = "--gpu a100 --driver 570.86.15"
# For PyPI's build of each: its date, CUDA and cuDNN.
TORCH = {
    "2.3.1": ("2024-06-05", "12.1", "8.9.2.26"),
    "2.10.0": ("2026-01-21", "12.8", "9.10.2.21"),
    "2.11.0": ("2026-03-23", "13.0", "9.19.0.56"),
}


def wheel(name, version, *requires, uploaded="2026-04-01", **fields):
    extras = sorted({line.split('"')[-2] for line in requires if "extra ==" in line})
    return Wheel(name, version, requires, extras=extras, uploaded=uploaded, **fields)


def jax(version, *majors):
    extras = (f'jax-cuda{cuda}-plugin=={version}; extra == "cuda{cuda}"' for cuda in majors)
    plugins = (wheel(f"jax-cuda{cuda}-plugin", version, f"nvidia-cudnn-cu{cuda}>=9") for cuda in majors)
    return [wheel("jax", version, *extras), *plugins]


def public():
    """Real names and versions, so that the tables apply, in tiny wheels."""
    for version, (date, toolkit, cudnn) in TORCH.items():
        cuda = int(toolkit[:2])
        cublas = "nvidia-cublas-cu12" if cuda == 12 else "nvidia-cublas"
        needs = (f"nvidia-cudnn-cu{cuda}=={cudnn}", f"nvidia-nccl-cu{cuda}", cublas)
        built = {"torch/version.py": f"__version__ = '{version}'\ncuda = '{toolkit}'\n"}
        yield wheel("torch", version, *needs, uploaded=date, files=built)
    yield from (wheel("nvidia-cudnn-cu12", version) for version in ("8.9.2.26", "9.10.2.21", "9.19.0.56"))
    yield from (wheel(f"nvidia-nccl-cu{cuda}", "2.28.9") for cuda in (12, 13))
    yield wheel("nvidia-cudnn-cu13", "9.19.0.56")
    yield wheel("nvidia-cublas-cu12", "12.9.1.4", files={"nvidia/cublas/lib/libcublas.so.12": ""})
    for name, old, new in (("cuda-runtime", 12, 13), ("cuda-nvrtc", 12, 13), ("cufft", 11, 12), ("curand", 10, 10)):
        yield from (wheel(f"nvidia-{name}-cu12", f"{old}.1"), wheel(f"nvidia-{name}", f"{new}.1"))
    yield wheel("nvidia-cublas", "13.1.0.3")
    yield from (*jax("0.4.21"), *jax("0.6.2", 12), *jax("0.9.2", 12, 13))
    yield from (wheel(name, version) for name in ("onnxruntime", "onnxruntime-gpu") for version in ("1.26.0", "1.28.0"))
    yield from (wheel("ctranslate2", version) for version in ("4.4.0", "4.7.1"))
    yield from (wheel("xgboost", "3.2.0", "nvidia-nccl-cu12"), wheel("xgboost", "3.4.1", "nvidia-nccl-cu13"))
    yield wheel("xgboost-cu12", "3.4.1", "nvidia-nccl-cu12")
    yield from (wheel(name, "14.0.1") for name in ("cupy-cuda12x", "cupy-cuda13x", "cupy-rocm-7-0"))
    yield from (wheel("speech", "1"), wheel("speech", "2", "ctranslate2>=4", "onnxruntime"))
    yield from (wheel("cluster", "1"), wheel("cluster", "2", "cupy-cuda12x"))


@pytest.fixture
def pypi():
    with serve({"simple": list(public())}, json=True) as index:
        yield index


@pytest.fixture(params=["accelres", "resolvelib"])
def lock(project, pypi, request):
    project.use_index(f"{pypi.url}/simple")
    project.env |= {"ACCELRES_EXCLUDE_NEWER": "2026-04-10", "ACCELRES_RESOLVER": request.param}

    def run(requirements, options=H100, backend="pypi", platform="x86_64-manylinux_2_31"):
        project.write("requirements.in", requirements + "\n")
        return project.run(
            f"lock {options} --torch-backend {backend} --python-version 3.11 --python-platform {platform}"
        )

    return run


@pytest.mark.parametrize(
    ("line", "target", "words"),
    [
        ("jax[cuda13]", V100, ["no kernels for sm_70", "ask for jax[cuda12] instead"]),
        ("jax[cuda13]==0.9.2", OLD_DRIVER, ["needs driver 580", "ask for jax[cuda12]==0.9.2 instead"]),
        ("cupy-cuda13x", OLD_DRIVER, ["ask for cupy-cuda12x instead"]),
        ("cupy-cuda12x", "--gpu mi300x", ["cannot use the MI300X", "ask for cupy-rocm-7-0 instead"]),
        ("onnxruntime-gpu==1.28.0\ntorch==2.10.0", H100, ["uses CUDA 13 with cuDNN 9, which torch must use too"]),
        ("xgboost==3.4.1\ntorch==2.10.0", H100, ["overwrite one another", "ask for xgboost-cu12==3.4.1 instead"]),
    ],
)
def test_a_line_that_cannot_run_is_refused(lock, line, target, words):
    lock(line, target).expect(1, *words)


@pytest.mark.parametrize(
    ("requirements", "target", "expected"),
    [
        ("jax[cuda13]\ntorch", H100, {"jax": "0.9.2", "torch": "2.11.0"}),
        ("jax[cuda12]\ntorch", H100, {"jax": "0.9.2", "torch": "2.10.0"}),
        ("jax[cuda12]", V100, {"nvidia-cudnn-cu12": "9.10.2.21"}),
        ("onnxruntime-gpu", OLD_DRIVER, {"onnxruntime-gpu": "1.26.0"}),
        ("onnxruntime-gpu\ntorch==2.10.0", H100, {"onnxruntime-gpu": "1.26.0"}),
        ("xgboost\ntorch<2.11", H100, {"xgboost": "3.2.0", "torch": "2.10.0"}),
        ("xgboost", V100, {"xgboost": "3.2.0"}),
        ("speech\ntorch", H100, {"speech": "2", "torch": "2.10.0"}),
        ("speech\ntorch\nctranslate2<4.5", H100, {"speech": "2", "torch": "2.3.1"}),
        ("cupy-cuda12x\ntorch", H100, {"torch": "2.10.0"}),
    ],
)
def test_versions_are_chosen_that_fit_together(project, lock, requirements, target, expected):
    assert "warning" not in lock(requirements, target).expect(0).text
    assert expected.items() <= project.pins.items()
    assert not {"nvidia-cudnn-cu12", "nvidia-cudnn-cu13"} <= project.pins.keys()


def test_a_rule_can_be_lifted(project, lock):
    lock("jax[cuda13]", f"{V100} --ignore-rule jax-cuda").expect(0)
    assert project.pins["jax-cuda13-plugin"] == "0.9.2"


def test_a_target_without_a_gpu_is_not_judged_and_gets_no_libraries(project, lock):
    assert "warning" not in lock("speech\ncupy-cuda13x", "--gpu none").expect(0).text
    assert not [name for name in project.pins if name.startswith("nvidia-")]


def test_a_package_is_not_taken_back_to_be_rid_of_a_gpu_package(project, lock):
    lock("cluster", "--gpu mi300x").expect(0, "warning cupy-cuda", "use cupy-rocm-7-0")
    assert project.pins["cluster"] == "2"
    project.run("check requirements.lock").expect(0)


def test_a_pinned_package_that_also_runs_on_the_cpu_gets_a_warning(lock):
    lock("xgboost==3.4.1", OLD_DRIVER).expect(0, "runs only on the CPU", "use xgboost-cu12")


@pytest.mark.parametrize(
    ("requirements", "target", "extra"), [("jax", H100, 13), ("jax", OLD_DRIVER, 12), ("jax\ntorch<2.11", H100, 12)]
)
def test_plain_jax_is_told_its_extra(lock, requirements, target, extra):
    assert lock(requirements, target).expect(0, f"ask for jax[cuda{extra}]").text.count("warning") == 1


def test_a_release_without_the_gpu_extra_is_no_way_out(project, lock, pypi):
    project.write("constraints.txt", "jax-cuda13-plugin<0.7\n")
    lock("jax[cuda13]", f"{H100} -c constraints.txt").expect(1, "predate the extra [cuda13]")


def test_nor_is_one_without_any_other_extra(project, lock, pypi):
    pypi.add("simple", wheel("tool", "1"), wheel("tool", "2", 'cluster>=2; extra == "fast"'))
    lock("tool[fast]\ncluster==1").expect(1, "tool 1 predates the extra [fast]")
    lock("tool[fast]==1").expect(0, "has no extra 'fast'")


def test_a_library_that_is_opened_is_supplied(project, lock):
    lock("speech\ntorch==2.11.0").expect(0, "LD_LIBRARY_PATH: nvidia/cublas/lib")
    assert {"nvidia-cublas-cu12", "nvidia-cublas"} <= project.pins.keys()
    assert "rule ctranslate2-cuda" in project.read()


@pytest.mark.parametrize("option", ["--cuda-toolkit 12.6", "--exclude nvidia-cublas-cu12"])
def test_not_if_the_system_has_it(project, lock, option):
    assert "warning" not in lock("speech", f"{H100} {option}").expect(0).text
    assert "nvidia-cublas-cu12" not in project.pins


@pytest.mark.parametrize(("pin", "is_told"), [("", False), ("<4.5", True)])
def test_the_loaders_path_is_named_only_if_torch_does_not_see_to_it(project, lock, pin, is_told):
    project.write("constraints.txt", f"ctranslate2{pin}\n")
    assert ("loader-path" in lock("speech\ntorch", f"{H100} -c constraints.txt").expect(0).text) == is_told


def test_a_supplied_cudnn_serves_an_old_gpu(project, lock):
    lock("onnxruntime-gpu", V100).expect(0)
    assert (project.pins["onnxruntime-gpu"], project.pins["nvidia-cudnn-cu12"]) == ("1.26.0", "9.10.2.21")


def test_a_locked_torch_stays_when_a_gpu_package_is_added(project, lock):
    lock("torch").expect(0)
    lock("torch\nspeech").expect(0)
    assert project.pins["torch"] == "2.11.0"
    assert "nvidia-cublas-cu12" in project.pins


def test_a_release_newer_than_the_tables_is_judged_by_its_requirements(project, lock, pypi):
    pypi.add("simple", wheel("ctranslate2", "99", 'nvidia-cuda-runtime~=13.0; extra == "cuda"'))
    lock("ctranslate2").expect(0, "nvidia/cu13/lib")
    assert (project.pins["ctranslate2"], project.pins["nvidia-cublas"]) == ("99", "13.1.0.3")
    lock("ctranslate2", f"{OLD_DRIVER} --upgrade").expect(0)
    assert project.pins["ctranslate2"] == "4.7.1"


def test_an_unknown_package_is_judged_by_its_name(lock, pypi):
    pypi.add("simple", wheel("acme-cu12", "1"), wheel("acme-cu13", "1"))
    lock("acme-cu13", OLD_DRIVER).expect(1, "ask for acme-cu12 instead")


def test_another_feeds_build_is_not_judged_by_pypis(project, lock, pypi):
    pypi.add("onnxruntime-cuda-12", wheel("onnxruntime-gpu", "1.28.0"))
    lines = f"--extra-index-url {pypi.url}/onnxruntime-cuda-12\nonnxruntime-gpu==1.28.0\ntorch==2.10.0"
    lock(lines, OLD_DRIVER).expect(0)
    project.run("check requirements.lock").expect(0)


@pytest.mark.parametrize("requirements", ["speech\nonnxruntime-gpu", "onnxruntime\nonnxruntime-gpu"])
def test_the_gpu_twin_answers_for_the_cpu_one(project, lock, requirements):
    assert ("--no-deps" in lock(requirements).expect(0).text) == ("speech" in requirements)
    assert "onnxruntime" not in project.pins
    project.run("check requirements.lock").expect(0)


def test_the_named_twin_answers_for_another(project, lock):
    lock("cluster\ncupy-cuda13x", "--gpu none").expect(0)
    assert project.pins == {"cluster": "2", "cupy-cuda13x": "14.0.1"}


def test_opencvs_twins_have_one_version(project, lock, pypi):
    names = ("opencv-python", "opencv-python-headless")
    pypi.add("simple", *(wheel(name, version) for name in names for version in ("4.11.0.86", "4.12.0.88")))
    assert "warning" not in lock("opencv-python<4.12\nopencv-python-headless").expect(0).text
    assert set(project.pins.values()) == {"4.11.0.86"}
    lock("opencv-python<4.12\nopencv-python-headless>=4.12").expect(0, "warning opencv-twins")


@pytest.mark.parametrize("plain", ["opencv-python", "opencv-python-headless", "viewer"])
def test_opencvs_contrib_build_answers_for_a_plain_one(project, lock, pypi, plain):
    names = ("opencv-python", "opencv-python-headless", "opencv-contrib-python")
    pypi.add("simple", *(wheel(name, "4.11.0.86") for name in names), wheel("viewer", "1", "opencv-python"))
    assert "warning" not in lock(f"opencv-contrib-python\n{plain}").expect(0).text
    assert [name for name in project.pins if name in names] == ["opencv-contrib-python"]


def test_torch_comes_from_its_index_for_the_sake_of_one_cuda(project, lock):
    with serve_torch(folders(versions=tuple(TORCH), pythons=("3.11",), dependencies=False)) as pytorch:
        project.env["ACCELRES_TORCH_INDEX_URL"] = f"{pytorch.url}/whl"
        lock("torch\ncupy-cuda12x", backend="auto").expect(0)
    assert project.pins["torch"].startswith("2.11.0+cu12")


def test_but_from_pypi_if_that_index_is_unreachable(project, lock):
    project.env["ACCELRES_TORCH_INDEX_URL"] = f"{closed_port()}/whl"
    lock("torch\ncupy-cuda12x", backend="auto").expect(0)
    assert project.pins["torch"] == "2.10.0"
    assert "--hash" in project.read()


def test_why_names_the_package_that_holds_torch(project, lock):
    lock("speech\ntorch").expect(0)
    project.run("why torch").expect(0, "ctranslate2 4.7.1 uses CUDA 12, which torch must use too")


@pytest.mark.skipif(sys.platform != "linux", reason="the loader's path is that of Linux")
def test_run_puts_the_libraries_on_the_loaders_path(project, pypi):
    project.use_index(f"{pypi.url}/simple")
    project.env["LD_LIBRARY_PATH"] = "/opt/own"
    project.write("requirements.in", "ctranslate2\n")
    for _ in ("with a sync", "without"):
        first, own = project.run(f"run {H100} printenv LD_LIBRARY_PATH").expect(0).out.strip().split(":")
        assert (project.path / first / "libcublas.so.12").exists()
        assert own == "/opt/own"


@pytest.fixture
def wrapper(project, pypi):
    project.use_index(f"{pypi.url}/simple")
    project.call(sys.executable, "-m", "venv", "--without-pip", ".venv").expect(0)
    project.env |= {"VIRTUAL_ENV": str(project.path / ".venv"), "ACCELRES_GPU": "h100", "ACCELRES_DRIVER": "580"}
    project.env["ACCELRES_TORCH_BACKEND"] = "pypi"
    return lambda packages: project.run(f"uv pip install {packages}")


@pytest.mark.skipif(sys.platform != "linux", reason="the tiny torch stands for that of Linux")
def test_the_wrapper_fits_a_package_to_the_installed_torch(project, wrapper):
    wrapper("torch==2.10.0").expect(0)
    wrapper("jax[cuda13]").expect(1, "ask for jax[cuda12] instead")
    wrapper("onnxruntime-gpu").expect(0)
    wrapper("speech").expect(0)
    installed = {path.name for path in project.path.glob(".venv/lib/*/site-packages/onnxruntime*.dist-info")}
    assert installed == {"onnxruntime_gpu-1.26.0.dist-info"}


def test_export_tells_uv_what_the_lock_decided(project, pypi):
    project.use_index(f"{pypi.url}/simple")
    declared = 'name = "app"\nversion = "1"\nrequires-python = ">=3.11"\ndependencies = ["speech", "onnxruntime-gpu"]'
    project.write("pyproject.toml", f"[project]\n{declared}\n")
    options = f"{OLD_DRIVER} --python-version 3.11 --python-platform linux"
    project.run(f"export uv {options}").expect(0)
    written = project.read("pyproject.toml")
    assert '"nvidia-cublas-cu12==12.9.1.4' in written
    assert '"onnxruntime-gpu==1.26.0"' in written
    assert '"onnxruntime"' in written.partition("exclude-dependencies")[2]


@pytest.mark.skipif(sys.platform != "linux", reason="the loader's path is that of Linux")
def test_a_trial_runs_with_the_libraries_too(project, pypi):
    project.use_index(f"{pypi.url}/simple")
    project.write("requirements.in", "ctranslate2\n")
    project.run(f"lock {H100} --test 'printenv LD_LIBRARY_PATH | grep nvidia/cublas/lib'").expect(0)
