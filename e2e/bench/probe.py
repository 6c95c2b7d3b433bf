"""Print how much CPU time a manager's event loop spends while a liveness probe waits.

    python probe.py PID PORT

Each line has the monotonic time of an answer, and the CPU milliseconds of the manager's main thread
since the question. The kernel counts those in nanoseconds, but brings the count of a running thread
up to date only at each scheduler tick, which is 1 to 10 ms.

The next probe goes out once the thread has spent another 5 ms. So an idle manager gets no probes,
and a busy one spends a few percent of its time on them. A figure can be 5 ms less than the turn
that it met. It can also be more, since an answer takes more than one iteration of the loop.

This is a process of its own, so that the load generator's threads cannot delay a reading.
"""

import contextlib
import os
import socket
import sys
import time

MS_BETWEEN_PROBES = 5
POLL_SECONDS = 0.002
QUESTION = b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n"


def main(pid: int, port: int) -> None:
    # A late reading would count later turns too, so ask to run ahead of the busy processes.
    with contextlib.suppress(PermissionError):
        os.sched_setscheduler(0, os.SCHED_FIFO, os.sched_param(1))
    with contextlib.suppress(ProcessLookupError, FileNotFoundError):  # The manager has ended.
        schedstat = os.open(f"/proc/{pid}/task/{pid}/schedstat", os.O_RDONLY)
        while _cpu_ms(schedstat) >= 0:
            with (
                contextlib.suppress(ConnectionError),
                socket.create_connection(("127.0.0.1", port)) as connection,
            ):
                _probe_until_closed(connection, schedstat)
            time.sleep(0.02)


def _probe_until_closed(connection: socket.socket, schedstat: int) -> None:
    while True:
        asked = _cpu_ms(schedstat)
        connection.sendall(QUESTION)
        answer = b""
        while not answer.endswith(b"ok"):
            if not (part := connection.recv(4096)):
                return
            answer += part
        answered = _cpu_ms(schedstat)
        print(f"{time.monotonic():.3f} {answered - asked:.2f}", flush=True)
        while _cpu_ms(schedstat) < answered + MS_BETWEEN_PROBES:
            time.sleep(POLL_SECONDS)


def _cpu_ms(schedstat: int) -> float:
    return int(os.pread(schedstat, 100, 0).split()[0]) / 1e6


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
