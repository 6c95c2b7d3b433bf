"""Write a file that only its owner can read, as `snapshot` does.

The file is written whole or not at all, and replaces another only with the user's consent.
"""

import contextlib
import os
import stat
import sys
import tempfile
from collections.abc import Iterator

import click

from pykueue.cli.output import CommandError, one_line, warn

_OWNER_ONLY = 0o600


class PrivateFile:
    """A destination for private data: a file, a pipe or device, or `-` for standard output."""

    def __init__(self, name: str, force: bool) -> None:
        """Check the destination, and ask before replacing it, ahead of making the content."""
        self._name = name
        with self._reporting_errors():
            found = _stat(name) if name != "-" else None
            output = _standard_output()
            self._is_output = name == "-" or bool(
                found and output and os.path.samestat(found, output)
            )
            self._is_stream = bool(found and not stat.S_ISREG(found.st_mode))
            if found and stat.S_ISBLK(found.st_mode):
                raise CommandError(f"{name} is a disk. Name a file.")
            if self._is_output and output:
                _protect_redirection(output)
            # A link stays, and what it points to is replaced.
            self._path = os.path.realpath(name)
            if os.path.lexists(name) and not (self._is_output or self._is_stream or force):
                self._ask()
                force = True
            self._may_replace = force

    def write(self, data: bytes) -> None:
        with self._reporting_errors():
            if self._is_output:
                click.echo(data, nl=False)
            elif self._is_stream:
                with open(self._name, "wb", opener=_open_privately) as stream:
                    stream.write(data)
            else:
                self._write_file(data)

    def _write_file(self, data: bytes) -> None:
        """Write a new file and rename it, so that a reader of the old one sees nothing new."""
        descriptor, temporary = tempfile.mkstemp(
            prefix=".pykueue-", dir=os.path.dirname(self._path)
        )
        try:
            with open(descriptor, "wb") as file:
                file.write(data)
                file.flush()
                os.fsync(descriptor)
            if not self._may_replace:  # one may have appeared since we looked
                os.close(_open_privately(self._path, os.O_WRONLY | os.O_CREAT | os.O_EXCL))
            os.replace(temporary, self._path)
        finally:
            with contextlib.suppress(FileNotFoundError):
                os.unlink(temporary)

    def _ask(self) -> None:
        """Ask whether to replace the existing file, or fail if there is no terminal to ask on."""
        what = f"is a link to {self._path}" if os.path.islink(self._name) else "exists"
        if not (sys.stdin.isatty() and sys.stderr.isatty()):
            raise self._exists_error(what)
        click.confirm(one_line(f"{self._name} {what}. Replace it?"), abort=True, err=True)

    def _exists_error(self, what: str) -> CommandError:
        return CommandError(f"{self._name} {what}. Name another file, or replace it with --force.")

    @contextlib.contextmanager
    def _reporting_errors(self) -> Iterator[None]:
        try:
            yield
        except FileExistsError:
            raise self._exists_error("exists") from None
        except BrokenPipeError:
            raise  # click ends quietly, as `| head` expects
        except OSError as error:
            raise CommandError(f"cannot write {self._name}: {error.strerror}") from None


def _stat(name: str) -> os.stat_result | None:
    with contextlib.suppress(FileNotFoundError):
        return os.stat(name)
    return None


def _standard_output() -> os.stat_result | None:
    with contextlib.suppress(OSError):
        return os.fstat(sys.stdout.fileno())
    return None


def _protect_redirection(output: os.stat_result) -> None:
    """Make a file private that the shell has created for standard output, or else warn.

    A file that is not empty may be somebody's log, and keeps its mode.
    """
    if stat.S_ISREG(output.st_mode) and output.st_mode & (stat.S_IRWXG | stat.S_IRWXO):
        if output.st_size == 0:
            with contextlib.suppress(PermissionError):
                os.chmod(sys.stdout.fileno(), _OWNER_ONLY)
                return
        warn("others may read the file that the output goes to. Pass FILE to get a private one.")


def _open_privately(path: str, flags: int) -> int:
    return os.open(path, flags, _OWNER_ONLY)
