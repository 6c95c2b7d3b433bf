"""A script that kills a sandbox's processes and removes its folder once the parent has ended.

A parent that gets SIGKILL cannot clean up, so `Workspace` starts this script as the leader of a new
process group, and starts every server in that group. The script waits for its standard input to
close, which happens however the parent ends. It then forks a child that leaves the group, kills the
whole group, and removes the folder that is the script's argument.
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
