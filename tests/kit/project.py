"""A folder in which to run the real command, cut off from this machine's installer settings."""

import os
import re
import shlex
import socket
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

AMBIENT = re.compile(r"PIP_(?!CERT)|UV_|ACCELRES_|VIRTUAL_ENV|CONDA_|CUDA_|SLURM_|ROCM_|NVIDIA_|PYTEST_")


def closed_port():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        return f"http://127.0.0.1:{unused.getsockname()[1]}"


@dataclass
class Outcome:
    code: int
    out: str
    err: str

    @property
    def text(self):
        return self.out + self.err

    def expect(self, code, *words):
        assert "Traceback (most recent call last)" not in self.text, self.text
        assert "internal fault" not in self.text, self.text
        assert self.code == code, self.text
        for word in words:
            assert word in self.text, f"{word!r} is not in:\n{self.text}"
        return self


class Project:
    """Until `use_index` is called, the default index is a closed port, unless the test is live."""

    def __init__(self, path, *, live=False):
        self.path = Path(path)
        self.env = {key: value for key, value in os.environ.items() if not AMBIENT.match(key)}
        config = str(self.path.parent / "no-config")
        self.env |= {
            "ACCELRES_TORCH_INDEX_URL": f"{closed_port()}/whl",
            "ACCELRES_CACHE_DIR": str(self.path.parent / "cache"),
            "ACCELRES_COOLDOWN": "0",  # Many tests publish a release on the day that they lock.
            "ACCELRES_NO_VERIFY": "1",  # Most tests are about something else, and are quicker without the reading.
            "UV_CACHE_DIR": str(self.path.parent / "uv-cache"),
            "PIP_CACHE_DIR": str(self.path.parent / "pip-cache"),
            "PIP_DISABLE_PIP_VERSION_CHECK": "1",
            "UV_PYTHON_DOWNLOADS": "never",
            "XDG_CONFIG_DIRS": config,
            "XDG_CONFIG_HOME": config,
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        }
        if not live:
            self.use_index(f"{closed_port()}/simple")

    def use_index(self, url):
        self.env |= {"PIP_INDEX_URL": url, "UV_DEFAULT_INDEX": url}

    def write(self, name, text):
        file = self.path / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(text.encode() if isinstance(text, str) else text)
        return file

    def read(self, name="requirements.lock"):
        return (self.path / name).read_text(encoding="utf-8")

    def call(self, *command, stdin=""):
        done = subprocess.run(command, cwd=self.path, env=self.env, input=stdin, capture_output=True, text=True)
        return Outcome(done.returncode, done.stdout, done.stderr)

    def run(self, arguments, stdin=""):
        return self.call(sys.executable, "-m", "accelres", *shlex.split(arguments), stdin=stdin)

    @property
    def pins(self):
        from kit.locks import read_lock

        return read_lock(self.path / "requirements.lock").pins
