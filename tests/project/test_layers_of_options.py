import pytest

from accelres.model.errors import InputError
from accelres.project.project import Project


@pytest.fixture
def table(tmp_path, monkeypatch):
    """Write `[tool.accelres]` so that its first key is on line 3."""
    monkeypatch.chdir(tmp_path)
    return lambda text: (tmp_path / "pyproject.toml").write_text(f"\n[tool.accelres]\n{text}")


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ('drivr = "570"', "unknown key"),
        ("driver = 570.86", "is 570.86"),
        ('driver = "12.4"', "not an NVIDIA driver"),
        ('gpus = ["h1O0"]', "unknown GPU"),
        ('python-version = "3.6"', "too old"),
        ('python-platform = "amiga"', "amiga"),
        ('torch-backend = "cuda"', "unknown torch backend"),
        ('exclude-newer = "last week"', "not a date"),
    ],
)
@pytest.mark.parametrize("profile", [None, "node"])
def test_a_bad_setting_gets_its_line(table, line, words, profile):
    table(f"[tool.accelres.profiles.node]\n{line}" if profile else f"pre = true\n{line}")
    with pytest.raises(InputError, match=f"^pyproject.toml:4: .*{words}"):
        Project.load({}).settings_for(profile)


def test_a_bad_variable_is_named_unless_a_flag_replaces_it(table, monkeypatch):
    table('gpu = "h100"')
    monkeypatch.setenv("ACCELRES_GPU", "h1O0")
    with pytest.raises(InputError, match=r"^ACCELRES_GPU: unknown GPU"):
        Project.load({})
    assert Project.load({"gpu": ("a100",)}).settings.gpu == ("a100",)


def test_any_letter_case(table):
    table('GPU = "H100"\nTorch-Channel = "Nightly"')
    settings = Project.load({}).settings
    assert (settings.gpu, settings.torch_channel) == (("H100",), "nightly")
