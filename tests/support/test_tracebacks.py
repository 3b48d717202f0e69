import os
import subprocess
import sys

import pytest

from accelres.support.tracebacks import StackFrame, last_error, last_frames, plain_lines

ERROR = "ImportError: cannot import name 'gone' from 'base'"
PLAIN = f"""\
Traceback (most recent call last):
  File "<frozen runpy>", line 88, in _run_code
  File "train.py", line 4, in <module>
    import app
  File "/usr/lib/python3.12/importlib/__init__.py", line 90, in import_module
  File "/env/lib/python3.12/site-packages/app/__init__.py", line 2, in <module>
    from base import gone
{ERROR}
"""
LAUNCHER = """\
Traceback (most recent call last):
  File "/env/lib/python3.12/site-packages/launcher/run.py", line 9, in run
{}
"""
TORCHRUN = "torch.distributed.elastic.multiprocessing.errors.ChildFailedError: \n====\ntrain.py FAILED"
VLLM = "RuntimeError: Engine core initialization failed. See root cause above. Failed core proc(s): {}"


def read(text):
    chain = last_error(plain_lines(text))
    return chain.errors, [(frame.module or frame.path, frame.line) for frame in chain.frames]


@pytest.mark.parametrize(
    "form",
    [
        "{}",
        "{}\r",
        "\x1b[35m{}\x1b[0m",
        "[rank1]: {}",
        "[default0]:[rank0]: {}",
        "\x1b[36m(Trainer pid=41, ip=node)\x1b[0m {} [repeated 3x across cluster]",
        "\x1b[1;36m(EngineCore_0 pid=7)\x1b[0;0m ERROR 08-21 10:02:03 [core.py:700] {}",
    ],
)
def test_colour_and_prefixes_change_nothing(form):
    wrapped = "\n".join(map(form.format, PLAIN.splitlines()))
    assert read(wrapped) == ((ERROR,), [("train.py", 4), ("app", 2)])


@pytest.mark.parametrize("error", [TORCHRUN, VLLM])
def test_a_launchers_error_gives_way_to_its_workers_if_that_is_shown(error):
    assert read(PLAIN + LAUNCHER.format(error)) == read(PLAIN)
    assert read(LAUNCHER.format(error))[1] == [("launcher.run", 9)]


def test_a_remote_error_of_ray_is_read_past_its_wrapper_and_a_scripts_last_words():
    wrapper = LAUNCHER.format("ray.exceptions.RayTaskError(ImportError): ray::fit() (pid=41, ip=node)")
    text = wrapper + PLAIN.partition("\n")[2] + "Error: the job failed"
    assert read(text) == ((ERROR,), [("launcher.run", 9), ("train.py", 4), ("app", 2)])


def test_an_error_that_was_only_being_handled_is_no_cause():
    text = f"{PLAIN}\nDuring handling of the above exception, another exception occurred:\n\n{LAUNCHER}"
    assert read(text.format("KeyError: 1")) == (("KeyError: 1",), [("launcher.run", 9)])


@pytest.mark.parametrize("style", ["long", "short", "native"])
def test_a_chained_error_is_read_as_pytest_really_prints_it(tmp_path, style):
    (tmp_path / "site-packages").mkdir()
    (tmp_path / "site-packages" / "noisy.py").write_text("import warnings\nwarnings.warn('old')\n")
    (tmp_path / "site-packages" / "app.py").write_text("def load():\n    raise KeyError('inner')\n")
    (tmp_path / "test_it.py").write_text(
        "import app, noisy\ndef test():\n    try:\n        app.load()\n"
        "    except KeyError as error:\n        raise ValueError('outer') from error\n"
    )
    variables = {**os.environ, "PYTHONPATH": str(tmp_path / "site-packages"), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    command = [sys.executable, "-m", "pytest", "--color=yes", f"--tb={style}"]
    output = subprocess.run(command, cwd=tmp_path, env=variables, capture_output=True, text=True, check=False).stdout
    errors, frames = read(output)
    assert errors == ("ValueError: outer", "KeyError: 'inner'")
    assert [line for _, line in frames[-3:]] == [6, 4, 2]
    assert frames[-1] == ("app", 2)


@pytest.mark.parametrize(
    ("line", "module", "number"),
    [
        ("File ~/env/lib/python3.11/site-packages/app/core.py:12, in fit(self)", "app.core", 12),
        ("/usr/local/lib/python3.10/dist-packages/app/core.py in fit(self)", "app.core", 0),
        ("\u2502 /env/site-packages/app/core.py:12 in fit     \u2502", "app.core", 12),
        (r'File "C:\env\Lib\site-packages\app\core.py", line 12, in fit', "app.core", 12),
        ("Cell In[3], line 12", "", 12),
        ("<ipython-input-3-0a1b> in <module>", "", 0),
        ('File "<string>", line 12, in <module>', "", 12),
    ],
)
def test_each_form_of_a_frame(line, module, number):
    (frame,) = last_frames(plain_lines(f"{PLAIN}{line}\n    source()"))
    assert (frame.module, frame.line, frame.is_the_users) == (module, number, not module)
    assert frame.text.endswith("\nsource()")


def test_a_warning_is_no_frame_and_the_standard_library_is_not_the_users():
    assert last_frames(["/env/site-packages/app/core.py:12: FutureWarning: soon"]) == []
    assert not StackFrame.at(r"C:\Python312\Lib\json\decoder.py").is_the_users
