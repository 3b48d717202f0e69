import shutil

import pytest
from kit.index import Wheel


@pytest.mark.heavy
def test_a_real_torch_is_locked_installed_used_and_kept(project):
    project.write("requirements.in", "torch==2.6.0\n")
    python = project.path / ".venv" / "bin" / "python"
    try:
        project.run("lock --gpu h100 --torch-backend pypi").expect(0)
        project.run("install").expect(0, "torch 2.6.0 (cu124); the guard is on")
        script = "import torch; print((torch.tensor([[1, 2]]) @ torch.tensor([[3], [4]])).item(), torch.__version__)"
        assert project.call(python, "-c", script).expect(0).out.split() == ["11", "2.6.0+cu124"]
        older = Wheel("needs-old", "1", ["torch==2.5.1"]).save(project.path)
        project.call(python, "-m", "pip", "install", older).expect(1, "torch==2.5.1", "torch===2.6.0")
        project.run(f"pip install {older}").expect(1, "2.5.1", "--allow-torch-change")
        project.run("guard status").expect(0, "torch===2.6.0")
    finally:
        shutil.rmtree(project.path.parent, ignore_errors=True)
