import os
import sys

import pytest

from accelres.support.process import ChildError, ChildTimeoutError, run_child, run_user_code

SLEEP = [sys.executable, "-c", "import time; time.sleep(600)"]


def test_a_child_reads_no_input_and_its_output_is_text():
    code = "import os, sys; os.write(1, b'caf\\xc3\\xa9 \\xff' + sys.stdin.buffer.read()); sys.exit('bad')"
    assert run_child([sys.executable, "-c", code]) == (1, "café \ufffd", "bad\n")
    assert run_child([sys.executable, "-c", code], stderr="merged") == (1, "café \ufffdbad\n", "")


def test_a_child_gets_its_folder_and_variables(tmp_path):
    code = "import os; print(os.path.abspath(os.environ['NAME']))"
    done = run_child([sys.executable, "-c", code], folder=tmp_path, variables={**os.environ, "NAME": "x"})
    assert done.printed_path == tmp_path.resolve() / "x"


def test_a_child_without_an_exit_status_is_an_error_that_names_it(tmp_path):
    with pytest.raises(ChildError, match=r"cannot run .*absent") as failure:
        run_child([tmp_path / "absent"], hint="install it")
    assert failure.value.hint == "install it"
    with pytest.raises(ChildTimeoutError, match=r"no answer in 0\.1 s"):
        run_child(SLEEP, time_limit=0.1)


def test_user_code_is_not_held_up_by_what_it_leaves_running():
    code = f"import subprocess; subprocess.Popen({SLEEP!r}); print('x' * 2**20, end='last')"
    status, output = run_user_code([sys.executable, "-c", code], 120)
    assert (status, output[-5:]) == (0, "xlast") and len(output) < 2**20
    assert run_user_code(SLEEP, 0.1) == (None, "")
