"""How `pykueue sandbox` fails when it cannot start."""

import subprocess
import sys


def run(*args, prelude="pass"):
    code = f"import sys; {prelude}; from pykueue.cli.main import main; main()"
    argv = [sys.executable, "-c", code, "sandbox", *args]
    return subprocess.run(argv, capture_output=True, text=True)


def test_without_the_extra_it_says_what_to_install():
    done = run(prelude="sys.modules['httpx'] = None")
    assert done.returncode == 1
    assert done.stderr.endswith("Install pykueue with its extra: pykueue[sandbox].\n")


def test_a_command_that_does_not_exist_is_refused_before_anything_starts():
    done = run("no-such-program", "--flag")
    assert done.returncode == 2
    assert "'no-such-program' is not a program" in done.stderr
    assert "Starting" not in done.stderr
