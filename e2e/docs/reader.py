"""Follows a page of the manual as a reader would.

The page is the test. Its `yaml` blocks are saved under the names in their first lines, and the
commands of its `console` blocks must print what the page shows. Of its `sh` blocks, the one that
starts the sandbox is run, and the one that installs pykueue is not.
"""

import os
import re
import signal
import subprocess
import sysconfig
import time

from pykueue.sandbox import tools

# These commands change nothing, so a reader may repeat them until the cluster has caught up.
REPEATABLE = ("kubectl get ", "pykueue jobs", "pykueue top", "pykueue why ", "pykueue plan ")
VARYING = {
    "TIME": r"\d{4}-\d\d-\d\dT[\d:]{8}Z",
    "AGE": r"\b(\d+[smh])+\b",
    # Kubernetes names pods without vowels, and a Workload's name ends in a hash.
    "SUFFIX": r"(?<=\w-)([b-df-hj-np-tv-z0-9]{5}|[0-9a-f]{5})\b",
}


def blocks(page):
    """The language and the text of each fenced block."""
    return re.findall(r"(?ms)^```(\w*)\n(.*?)^```$", page)


def commands(block):
    """Each command of a console block, with the output that the page shows for it."""
    before, *parts = re.split(r"(?m)^\$ (.*)\n", block)
    assert not before, f"a console block must begin with a command: {block}"
    return zip(parts[::2], parts[1::2], strict=True)


def comparable(output):
    """The output without what differs from run to run, and without the widths of its columns."""
    for name, pattern in VARYING.items():
        output = re.sub(pattern, name, output)
    return re.sub(r"(?<=\S) +", " ", re.sub(r"(?m) +$", "", output.strip()))


class Reader:
    """A person with two terminals: one runs the sandbox, and the other is for the commands."""

    def __init__(self, folder):
        self.folder, self.sandbox, self.exports = folder, None, ""
        # The page shows the output of the sandbox's kubectl, so no other may come first.
        programs = tools.control_plane()["kubectl"].parent, sysconfig.get_path("scripts")
        path = os.pathsep.join([*map(str, programs), *os.get_exec_path()])
        self.env = os.environ | {"PATH": path, "KUBECACHEDIR": str(folder / ".kubectl")}
        # Until the sandbox has named its kubeconfig, no command can reach any cluster.
        self.env["KUBECONFIG"] = os.devnull

    def follow(self, page, patience=30):
        """Do all that the page says, and return the commands whose output was checked."""
        checked = []
        for language, text in blocks(page):
            if language == "yaml":
                (self.folder / re.match(r"# (\w+\.yaml)\n", text)[1]).write_text(text)
            elif language == "console":
                for command, shown in commands(text):
                    self._check(command, shown, patience)
                    checked.append(command)
            elif text.startswith("pykueue sandbox"):
                self._start_sandbox(text)
            else:
                assert "pip install" in text, f"this block would go untested:\n{text}"
        return checked

    def press_ctrl_c(self):
        """End the sandbox, and return its exit code."""
        self.sandbox.send_signal(signal.SIGINT)
        self.sandbox.communicate(timeout=60)
        return self.sandbox.returncode

    def _start_sandbox(self, command):
        self.sandbox = subprocess.Popen(
            command.split(),
            cwd=self.folder,
            env=self.env,
            stdout=subprocess.PIPE,
            text=True,
            # Tests that run in the background inherit an ignored SIGINT.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )
        for line in self.sandbox.stdout:
            self.exports += line
            if line.startswith("export KUBECONFIG="):
                return
        raise AssertionError("the sandbox did not start")

    def _check(self, command, shown, patience):
        assert self.exports, f"the page runs `{command}` before it starts the sandbox"
        deadline = time.monotonic() + (patience if command.startswith(REPEATABLE) else 0)
        while comparable(printed := self._run(command)) != comparable(shown):
            assert time.monotonic() < deadline, (
                f"$ {command}\nThe page shows:\n{shown}\nThe command printed:\n{printed}"
            )
            time.sleep(0.2)

    def _run(self, command):
        script = f"exec 2>&1\n{self.exports}{command}"
        done = subprocess.run(
            ["bash", "-c", script], cwd=self.folder, env=self.env, capture_output=True, text=True
        )
        return done.stdout
