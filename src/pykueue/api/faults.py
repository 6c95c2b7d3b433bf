"""Why a webhook refuses an object."""

from typing import NamedTuple


class Fault(NamedTuple):
    field: str  # such as spec.podSets[0].count or metadata.labels[team]
    message: str

    def __str__(self) -> str:
        return f"{self.field}: {self.message}"
