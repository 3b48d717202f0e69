"""How the process itself starts and ends."""

import sys

import pytest

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs a POSIX shell and signals")


@pytest.mark.parametrize("closed", [">&-", "2>&-", "<&-", ">&- 2>&- <&-"])
def test_a_closed_stream_is_no_fault(project, closed):
    project.call("sh", "-c", f'"$0" -m accelres detect --gpu a100 {closed}', sys.executable).expect(0)


def test_a_second_interrupt_prints_no_traceback(project):
    program = """
import signal, sys
from accelres.cli import detect, main, output
detect.run = output.note = lambda _: signal.raise_signal(signal.SIGINT)
sys.argv[1:] = ["detect"]
sys.exit(main.main())
"""
    project.call(sys.executable, "-c", program).expect(130)


def test_the_suite_passes_when_started_with_interrupts_ignored(project):
    test = f"{__file__}::test_a_second_interrupt_prints_no_traceback"
    script = 'trap "" INT; "$0" -m pytest -q -p no:cacheprovider --basetemp=inner "$1"'
    project.call("sh", "-c", script, sys.executable, test).expect(0, "1 passed")
