"""A real virtual environment whose packages are written straight into it."""

import venv
from pathlib import Path

from accelres.environment.choosing import named_python


class Environment:
    def __init__(self, path):
        self.path = Path(path)
        venv.create(self.path, symlinks=True)
        self.interpreter = named_python(self.path)

    def write(self, name, text=""):
        file = self.interpreter.site_packages[0] / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)
        return file

    def add(self, name, version, *requires, installer="pip"):
        folder = f"{name.replace('-', '_')}-{version}.dist-info"
        lines = [f"Name: {name}", f"Version: {version}", *(f"Requires-Dist: {line}" for line in requires)]
        self.write(f"{folder}/METADATA", "\n".join(lines) + "\n\nRequires-Dist: only-in-the-description\n")
        self.write(f"{folder}/INSTALLER", f"{installer}\n")
        self.write(f"{folder}/RECORD", f"{folder}/METADATA,,\n")
        return folder

    def add_torch(self, version, *requires, installer="pip", **built_with):
        self.add("torch", version, *requires, installer=installer)
        fields = {"__version__": version, "cuda": None, "hip": None} | built_with
        self.write("torch/version.py", "".join(f"{key} = {value!r}\n" for key, value in fields.items()))
