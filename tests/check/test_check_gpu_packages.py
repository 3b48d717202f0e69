import pytest

V100 = '[tool.accelres]\ngpu = "v100"\ndriver = "580.95.05"\n'
H100 = V100.replace("v100", "h100")


def check(project, settings, requirements):
    project.write("pyproject.toml", settings)
    project.write("requirements.in", requirements + "\n")
    return project.run("check requirements.in")


@pytest.mark.parametrize(
    ("settings", "requirements", "words"),
    [
        (V100, "jax[cuda13]==0.8.0", ["jax 0.8.0 has no kernels for sm_70", "use jax[cuda12]"]),
        (V100, "jax[cuda13]", ["jax has no kernels for sm_70"]),
        (V100, "cudf-cu13", ["use cudf-cu12"]),
        (V100, "onnxruntime-gpu>=1.27", ["onnxruntime-cuda"]),
        (H100, "torch==2.8.0\nonnxruntime-gpu==1.28.0", ["uses CUDA 13 with cuDNN 9, which torch must use too"]),
        ("", "torch==2.6.0+cu118\nonnxruntime-gpu==1.22.0", ["uses CUDA 12"]),
    ],
)
def test_what_lock_would_refuse_is_an_error(project, settings, requirements, words):
    check(project, settings, requirements).expect(1, *words)


@pytest.mark.parametrize(
    ("settings", "requirements"),
    [
        (V100, "jax[cuda12]\nonnxruntime-gpu\nxgboost==3.4.1\ntensorflow"),
        (H100, "torch==2.9.1\nonnxruntime-gpu==1.28.0\nonnxruntime"),
        ("", "jax[cuda13]==0.8.0\ntorch==2.8.0\nonnxruntime-gpu==1.28.0"),
        (V100, "--extra-index-url https://feed.example/onnxruntime-cuda-12/\nonnxruntime-gpu==1.29.0"),
    ],
)
def test_what_can_be_locked_is_none(project, settings, requirements):
    check(project, settings, requirements).expect(0)


@pytest.mark.parametrize(("other", "is_told"), [("", False), ("==4.11.0.86", False), ("==4.10.0.84", True)])
def test_opencvs_twins_count_only_at_two_versions(project, other, is_told):
    outcome = check(project, "", f"opencv-python==4.11.0.86\nopencv-python-headless{other}").expect(0)
    assert ("opencv-twins" in outcome.text) == is_told
