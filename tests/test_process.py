import sys

import pytest

from gen import process
from gen.text.errors import Missing


def test_arguments_and_input_reach_the_program_untouched():
    echo = "import sys; print(sys.argv[1], sys.stdin.read(), end='')"
    assert process.run([sys.executable, "-c", echo, "$HOME; *"], stdin=b"in") == b"$HOME; * in"


def test_a_failure_carries_the_command_and_its_complaint():
    with pytest.raises(process.CommandFailed, match=r"-c 'exit\(\"no\"\)'` exited with 1\nno"):
        process.run([sys.executable, "-c", 'exit("no")'])


def test_a_program_that_hangs_is_stopped():
    with pytest.raises(process.CommandFailed, match=r"did not finish within 0\.05 s"):
        process.run([sys.executable, "-c", "import time; time.sleep(60)"], timeout=0.05)


def test_a_missing_program_is_named():
    with pytest.raises(Missing, match="no-such-program is not on PATH"):
        process.run(["no-such-program"])
