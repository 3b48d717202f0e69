import pytest

from accelres.trial.failure import RunFailure

LAZY = """\
Traceback (most recent call last):
  File "/env/lib/python3.12/site-packages/lazy/table.py", line 9, in load
  File "/env/lib/python3.12/site-packages/lazy/model.py", line 2, in <module>
ImportError: cannot import name 'gone' from 'hub.utils' (/env/lib/python3.12/site-packages/hub/utils/__init__.py)

The above exception was the direct cause of the following exception:

Traceback (most recent call last):
  File "train.py", line 4, in <module>
  File "/env/lib/python3.12/site-packages/lazy/__init__.py", line 5, in __getattr__
RuntimeError: Failed to import lazy.model
"""
PYTEST = """\
tests/test_fit.py:7: in test_fit
    fit(old=1)
../env/lib/python3.12/site-packages/fitter/core.py:30: in fit
E   TypeError: Model.__init__() got an unexpected keyword argument 'old'
"""


def test_the_cause_of_a_wrapped_error_is_what_counts():
    failure = RunFailure.read(1, LAZY)
    assert failure.summary == "ImportError: cannot import name 'gone' from 'hub.utils'"
    assert [frame.module for frame in failure.frames] == ["", "lazy", "lazy.table", "lazy.model"]
    assert failure.named_modules[0] == "hub.utils"


def test_the_frames_and_the_error_of_pytest_are_read():
    failure = RunFailure.read(1, PYTEST)
    assert [frame.module for frame in failure.frames] == ["", "fitter.core"]
    assert failure.named_definition == "Model"


def test_a_message_that_starts_on_the_next_line_is_read():
    failure = RunFailure.read(
        1, "ImportError: \nModel requires the fast library.\nInstall it with `pip install speedy`.\n"
    )
    assert failure.summary == "ImportError: Model requires the fast library."
    assert "speedy" in failure.words


def test_a_windows_path_names_its_module():
    failure = RunFailure.read(1, 'File "C:\\env\\Lib\\site-packages\\base\\io.py", line 3\nKeyError: 1')
    assert failure.frames[0].module == "base.io"


@pytest.mark.parametrize(
    ("status", "summary"),
    [(None, "it did not finish in time"), (-11, "it was killed by signal 11"), (3, "it exited with 3")],
)
def test_a_run_without_a_traceback_is_described_by_its_end(status, summary):
    assert RunFailure.read(status, "epoch 1\n").summary == summary


def test_a_summary_holds_no_folder_of_this_machine():
    failure = RunFailure.read(1, "OSError: /home/someone/env/lib/libfoo.so: undefined symbol: bar")
    assert failure.summary == "OSError: libfoo.so: undefined symbol: bar"


def test_the_whole_message_is_read_though_pytests_summary_cuts_it_short():
    output = (
        "E   ImportError: a library is missing.\nE   Try speedy.\nFAILED test_a.py::test_a - ImportError: a lib...\n"
    )
    assert "speedy" in RunFailure.read(1, output).words


@pytest.mark.parametrize(
    "below",
    [
        'File "/e/site-packages/torch/x.py", line 1, in wrapper\n  return func(*args, **kwargs)\nTypeError: old',
        'File "/e/site-packages/torch/nn/modules/module.py", line 1, in _call_impl\nTypeError: old',
        "TypeError: old\n\n/e/site-packages/torch/_utils.py:733: TypeError",
    ],
    ids=["decorator", "module", "worker under pytest"],
)
def test_a_wrapper_is_not_the_caller(below):
    failure = RunFailure.read(1, f'File "train.py", line 4, in <module>\n  model(old=1)\n{below}')
    assert (failure.frames[-1].top, failure.last_call) == ("torch", ())
