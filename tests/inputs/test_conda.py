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
        ("torch==2.1.*", "env/environment.yml:6"),
        ("torchvision", "env/environment.yml:7"),
        ("transformers>=4.40", "env/environment.yml:12"),
    ]
    hint = inputs.backend_hints[0]
    assert (inputs.python_version, str(hint.backend), hint.place) == ("3.10", "cu121", ("env/environment.yml", 8))
    assert [finding.cause for finding in inputs.findings] == ["left to conda, and not locked: ffmpeg, numpy"]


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
