import pytest


@pytest.mark.parametrize(
    "options", ["--driver 535.104.05 --driver 580.95.05", "--driver 580 --driver 535 --driver 535.104.05"]
)
def test_the_oldest_of_several_drivers_counts(lock, options):
    lock("torch", f"--gpu a100 {options}").expect(0, "driver 535.104.05")


def test_a_project_may_list_its_drivers(project, lock):
    project.write("pyproject.toml", '[tool.accelres]\ngpu = "a100"\ndriver = ["580.95.05", "550.54.15"]\n')
    lock("torch", "requirements.in").expect(0, "driver 550.54.15")


def test_each_of_several_drivers_is_checked(lock):
    lock("torch", "--gpu a100 --driver 12.8 --driver 580").expect(2, "--driver", "12.8 is a CUDA version")


def test_a_misspelt_upgrade_names_the_nearest_package(lock):
    lock("common", "--gpu none").expect(0)
    lock(None, "-P comon").expect(0, "comon had no effect", "did you mean common?")
    assert "warning" not in lock(None, "-P Common").expect(0).text
