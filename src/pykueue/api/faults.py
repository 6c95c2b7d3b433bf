"""The type in which validation reports what is wrong with an object or a file."""

from typing import NamedTuple


class Fault(NamedTuple):
    """One thing that is wrong with one field. Checks yield these, so a user sees all at once."""

    field: str  # such as spec.podSets[0].count or metadata.labels[team]
    message: str

    def __str__(self) -> str:
        return f"{self.field}: {self.message}"
