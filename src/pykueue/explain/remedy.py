"""A remedy as data: the changes to objects that let a job start, and who may make them."""

from enum import StrEnum
from typing import NamedTuple

from pykueue.api.kinds import AnyKind
from pykueue.api.objects import Key, Obj, without_blanks


class Actor(StrEnum):
    """Who has the rights for a remedy, under the shipped roles."""

    OWNER = "owner"  # anyone who may edit the jobs of the job's namespace
    ADMIN = "admin"


class Change(NamedTuple):
    """One edit of one object. Without a patch, the object is deleted."""

    kind: AnyKind
    key: Key
    patch: Obj | None = None  # a JSON merge patch

    def to_obj(self) -> Obj:
        namespace, name = self.key
        target = {"apiVersion": self.kind.api_version, "kind": self.kind.name, "name": name}
        action = {"delete": True} if self.patch is None else {"patch": self.patch}
        return target | without_blanks({"namespace": namespace}) | action


class Remedy(NamedTuple):
    """Changes that together let a job start, at once or when the victims have stopped."""

    text: str  # whole sentences that say who may do what, and which jobs it stops
    by: Actor
    changes: tuple[Change, ...]
    victims: tuple[Obj, ...] = ()  # each from `Question.job_reference`

    def to_obj(self) -> Obj:
        changes = [each.to_obj() for each in self.changes]
        remedy = {"text": self.text, "by": self.by.value, "changes": changes}
        return remedy | {"victims": list(self.victims)}
