import pytest

YAML = "environment.yml"


def environment(*entries):
    return "dependencies:\n" + "".join(f"  - {entry}\n" for entry in entries)


def test_an_environment_file(read, write):
    write("env/base.txt", "included")
    inputs = read(
        """
        name: research
        channels: [pytorch, nvidia]
        dependencies:
          - python=3.10
          - pip=23
          - pytorch::pytorch=2.1
          - torchvision
          - pytorch-cuda=12.1
          - conda-forge::ffmpeg>=4
          - numpy=1.26.4
          - pip:
            - transformers>=4.40  # why
            - -r base.txt
            - -e .
        """,
        "env/environment.yml",
    )
    assert sorted((str(demand), str(demand.place)) for demand in inputs.requirements) == [
        ("./env", "env/environment.yml:14"),
        ("included", "env/base.txt:1"),
        ("numpy==1.26.4", "env/environment.yml:10"),
        ("torch==2.1.*", "env/environment.yml:6"),
        ("torchvision", "env/environment.yml:7"),
        ("transformers>=4.40", "env/environment.yml:12"),
    ]
    hint = inputs.backend_hints[0]
    assert (inputs.python_version, str(hint.backend), hint.place) == ("3.10", "cu121", ("env/environment.yml", 8))
    assert [finding.cause for finding in inputs.findings] == ["left to conda: ffmpeg"]


@pytest.mark.parametrize(
    ("entries", "torch", "backends"),
    [
        (["pytorch==2.1"], "torch==2.1", []),
        (["pytorch >= 2.0, < 2.3"], "torch>=2.0,<2.3", []),
        (["pytorch 2.2.*"], "torch==2.2.*", []),
        (["pytorch=2.1.0=py3.10_cuda11.8_cudnn8.7.0_0"], "torch==2.1.0", ["cu118"]),
        (["pytorch=*=*cpu*"], "torch", ["cpu"]),
        (["pytorch=1.13.1", "cudatoolkit=11.7.1"], "torch==1.13.1", ["cu117"]),
        (["pytorch", "cpuonly", "cudatoolkit=11.7"], "torch", ["cpu"]),
        (["cudatoolkit=11.7", "pip: [torch]"], "torch", []),
        (["pytorch-cuda=11.8", "cuda-version=12.4", "PyTorch"], "torch", ["cu118"]),
        (["pytorch=2.5", "cuda-version=12.9"], "torch==2.5.*", ["cu12"]),
        (["", "Pip: [torch]"], "torch", []),
    ],
)
def test_condas_torch(read, entries, torch, backends):
    inputs = read(environment(*entries), YAML)
    assert [str(demand) for demand in inputs.requirements] == [torch]
    assert [str(hint.backend) for hint in inputs.backend_hints] == backends


def test_a_range_of_pythons_names_none(read):
    inputs = read(environment("python>=3.9,<3.12"), YAML)
    assert (inputs.python_version, inputs.requires_python) == (None, ">=3.9,<3.12")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (environment("pip:\n    - fine\n    - torch=2.1"), "environment.yml:4: `torch=2.1`"),
        (environment("pip: torch"), "environment.yml:2: a list is expected"),
        (environment("a", "[b"), "not valid YAML"),
        ("dependencies:\n<<<<<<< HEAD\n", "environment.yml:2: an unresolved merge"),
        (environment("pip\n    - torch"), "environment.yml:2: a list is indented under `pip`"),
        (environment("a") + "pip:\n  - torch", "environment.yml:3: `pip:` is outside"),
        (environment("a") + environment("b"), "environment.yml:3: `dependencies:` appears twice"),
        ("repos: []", "not a conda environment"),
        pytest.param("a: " + "[" * 1000, "not valid YAML", id="deep"),
    ],
)
def test_a_mistake_gets_its_line(refusal, text, words):
    assert words in refusal(text, YAML)


@pytest.mark.parametrize(("comment", "encoding"), [("\u201cGPU\u201d \u2026 only", "cp1252"), ("\u74b0\u5883", "sjis")])
def test_a_comment_in_a_legacy_encoding(read, comment, encoding):
    (demand,) = read(f"# {comment}\n{environment('pip: [lib]')}".encode(encoding), YAML).requirements
    assert (demand.name, demand.place.line) == ("lib", 3)


@pytest.mark.parametrize(
    ("text", "line", "fix"),
    [
        ("channels:\n  - pytorch-nightly\n" + environment("pytorch"), 2, "--torch-channel nightly"),
        (environment("pytorch-test::pytorch"), 2, "--torch-channel test"),
        (environment("pytorch") + "variables:\n  SEED: 1\n  PIP_FIND_LINKS: wheels", 5, "`pip:` list"),
    ],
)
def test_what_would_change_the_build_is_reported(read, text, line, fix):
    (finding,) = read(text, YAML).findings
    assert finding.place.line == line
    assert fix in finding.fix


def demands(inputs):
    return [[str(demand) for demand in group] for group in (inputs.requirements, inputs.constraints)]


@pytest.mark.parametrize(
    ("entries", "required", "bounded"),
    [
        (["numpy=1.23.1", "matplotlib-base=3.7"], ["numpy==1.23.1", "matplotlib==3.7.*"], []),
        (["numpy>=1.20", "numpy<2"], ["numpy>=1.20", "numpy<2"], []),
        (["typing_extensions[version='>=4']"], ["typing-extensions>=4"], []),
        (["opencv=4.6.0=py310_0"], ["opencv-python==4.6.0.*"], []),
        (["opencv", "pip: [opencv-python-headless]"], ["opencv-python-headless"], []),
        (["numpy=1.23.1", "pip: [numpy==1.24.0]"], ["numpy==1.24.0"], []),
        (["numpy=1.23.1", "pip: [numpy]"], ["numpy", "numpy==1.23.1"], []),
        (["urllib3=1.26.9=py310_0", "graphviz=2.50", "tzdata=2023c", "rare=1.1.1q"], [], ["urllib3==1.26.9"]),
        (["scipy 1.9.*|1.11.*"], ["scipy>=1.9,<1.12"], ["scipy==1.9.* || ==1.11.*"]),
        (["pytorch=1.12", "torchvision=0.13", "pip: [torch==2.1.0]"], ["torch==2.1.0", "torchvision"], []),
        (["pytorch=2.3", "defaults::torchvision=0.15.2"], ["torch==2.3.*", "torchvision"], []),
    ],
)
def test_condas_packages_are_required_or_bound(read, entries, required, bounded):
    assert demands(read(environment(*entries), YAML)) == [required, bounded]


@pytest.mark.parametrize(
    ("torch", "toolkit", "backend"),
    [("1.12.1", "11.3", "cu113"), ("1.7.1", "11.0", "cu110"), ("1.8.1", "11.3", "cu11"), ("1.13.1", "11.3", "cu11")],
)
def test_an_old_toolkit_names_its_wheel_if_there_was_one(read, torch, toolkit, backend):
    (hint,) = read(environment(f"pytorch={torch}", f"cudatoolkit={toolkit}"), YAML).backend_hints
    assert str(hint.backend) == backend


def test_a_selector_is_a_marker_and_any_other_table_a_mistake(read, refusal):
    (demand,) = read(environment("sel(win): numpy"), YAML).requirements
    assert (demand.name, demand.marker) == ("numpy", "sys_platform == 'win32'")
    assert "environment.yml:2: `pip3:` is not" in refusal(environment("pip3: [numpy]"), YAML)
