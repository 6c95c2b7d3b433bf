"""Reads the files that configure the manager, and words the faults in them for an admin."""

from collections.abc import Iterable, Iterator
from difflib import get_close_matches
from pathlib import Path
from typing import Any, TypeVar, get_args

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from pykueue.api.config_fields import ConfigSection, FieldErrors
from pykueue.api.faults import Fault
from pykueue.api.manifests import ManifestError, read_manifests
from pykueue.api.objects import Obj
from pykueue.api.syntax import quoted

MAX_BYTES = 2**20  # the limit of a ConfigMap

_S = TypeVar("_S", bound=ConfigSection)


class ConfigurationError(ValueError):
    """A file or a flag is not valid. The message is for the admin, with a line for each fault."""


def read_documents(path: Path, flag: str) -> list[Obj]:
    """Return the objects in a file. `flag` is the option that named the file, for errors."""
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
        if len(data) > MAX_BYTES:
            raise ConfigurationError(f"{path} is larger than 1 MiB. Is it the right file?")
        return read_manifests(data, str(path))
    except OSError as error:
        raise ConfigurationError(f"cannot read {path}: {error.strerror}. Check {flag}.") from None
    except ManifestError as error:
        raise ConfigurationError(str(error)) from None


def parse_section(model: type[_S], document: Obj, source: str) -> _S:
    """Validate a document, or raise a ConfigurationError that lists every faulty field."""
    try:
        return model.model_validate(document)
    except ValidationError as error:
        faults = [fault for details in error.errors() for fault in _faults(model, details)]
        raise _error(source, faults) from None


def refuse_if_faulty(source: str, faults: Iterable[Fault]) -> None:
    """Raise a ConfigurationError that lists the faults, if there are any."""
    if found := list(faults):
        raise _error(source, found)


def _error(source: str, faults: list[Fault]) -> ConfigurationError:
    return ConfigurationError(f"{source} is not valid:" + "".join(f"\n  {f}" for f in faults))


def _faults(model: type[ConfigSection], details: ErrorDetails) -> Iterator[Fault]:
    """Reword one of pydantic's errors, with the path as the file spells it."""
    steps = [step for step in details["loc"] if step != "[key]"]
    path = "".join(f".{s}" if str(s).isidentifier() else f"[{quoted(s)}]" for s in steps)[1:]
    cause = details.get("ctx", {}).get("error")
    if isinstance(cause, FieldErrors):
        for field, message in cause.faults:
            yield Fault(f"{path}.{field.lstrip('.')}".strip("."), message)
    elif cause:
        yield Fault(path, str(cause))
    elif details["type"] == "extra_forbidden":
        field = path if len(steps) > 1 or str(steps[0]).isidentifier() else quoted(steps[0])
        yield Fault(field, _unknown_field(_field_names(model, steps[:-1]), str(steps[-1])))
    elif details["type"] == "missing":
        yield Fault(path, "is required")
    else:
        wanted = details["msg"].replace("Input should", "must").partition(" or instance of")[0]
        yield Fault(path, f"{wanted}, but is {quoted(details['input'])}")


def _unknown_field(known: list[str], name: str) -> str:
    if close := get_close_matches(name, known, 1, 0.75):
        return f"unknown field. Did you mean {close[0]}?"
    if name == "enable":
        return "unknown field. In v1beta2 a block is on when it is present."
    return f"unknown field. Those known here are {', '.join(known)}."


def _field_names(annotation: Any, steps: list[str | int]) -> list[str]:
    """Return the fields of the section that a path leads to, for a hint about a typo."""
    if isinstance(annotation, type) and issubclass(annotation, ConfigSection):
        fields = {f.alias or "": f.annotation for f in annotation.model_fields.values()}
        names = [step for step in steps if isinstance(step, str)]
        return _field_names(fields[names[0]], [*names[1:]]) if names else list(fields)
    return [name for inner in get_args(annotation) for name in _field_names(inner, steps)]
