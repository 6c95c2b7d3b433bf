"""Run as a script, with a folder as its argument, as the leader of a new process group.

Its standard input closes when its parent ends, even by SIGKILL. It then kills the whole group
and removes the folder.
"""

import os
import shutil
import signal
import sys


def main(folder: str) -> None:
    # An orphaned group with a stopped member is sent SIGHUP.
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    sys.stdin.read()
    group = os.getpid()
    if os.fork():
        os.wait()  # keeps the group's id taken until the group is killed
        return
    os.setpgid(0, 0)
    os.killpg(group, signal.SIGKILL)
    shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    main(sys.argv[1])
