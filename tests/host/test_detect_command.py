import json

V100 = "--gpu v100 --driver 580.95.05 --python-version 3.12 --python-platform linux"


def test_shows_what_fits_and_what_was_assumed(project):
    outcome = project.run("detect --gpu v100 --python-version 3.12 --python-platform linux")
    outcome.expect(0, "V100 (sm_70)", "cu126", "a current driver", "glibc 2.28")
    assert "cu130" not in outcome.out


def test_a_saved_profile_gives_the_same_answer(project):
    direct = json.loads(project.run(f"detect {V100} -o node.toml --format json").expect(0).out)
    saved = json.loads(project.run("detect --profile node.toml --format json").expect(0).out)
    assert (saved["target"], saved["builds"], saved["source"]) == (direct["target"], direct["builds"], "node.toml")
    assert {"version": "2.10.0", "backend": "cu128", "origin": "pypi", "warnings": []} in saved["builds"]


def test_named_and_piped_profiles(project):
    project.write("pyproject.toml", '[tool.accelres.profiles.amd]\ngpu = ["mi300x"]\n')
    project.run("detect --profile amd").expect(0, "gfx942")
    project.run("detect --profile adm").expect(2, "amd")
    project.run("detect --profile -", stdin="NVIDIA L4, 535.54.03, 8.9\n").expect(0, "sm_89", "535.54.03")


def test_a_profile_can_be_piped_from_one_command_to_the_next(project):
    saved = project.run(f"detect {V100} -o -").expect(0).out
    project.run("detect --profile -", stdin=saved).expect(0, "sm_70", "580.95.05")


def test_saving_replaces_a_profile_and_nothing_else(project):
    kept = project.write("requirements.lock", "six==1.0\n")
    project.run(f"detect {V100} -o requirements.lock").expect(2, "not a saved profile")
    assert kept.read_text() == "six==1.0\n"
    earlier = project.write("node.toml", 'gpu = "a100"\n')
    project.run(f"detect {V100} -o node.toml").expect(0)
    assert "sm_70" in earlier.read_text()


def test_says_why_nothing_fits(project):
    project.run("detect --gpu b200 --driver 470.82 --python-platform linux").expect(0, "No published", "the newest, 2.")
    project.run("detect --gpu mi250 --python-platform windows").expect(0, "no ROCm build for Python")
