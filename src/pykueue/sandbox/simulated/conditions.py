"""The conditions in the statuses that the simulated operators write."""

from pykueue.api.objects import Obj, dig
from pykueue.sandbox.client import now


def true_condition(obj: Obj, *types: str) -> Obj | None:
    """Return the object's first condition that has one of these types and is true."""
    conditions = dig(obj, "status", "conditions") or ()
    return next((c for c in conditions if c["type"] in types and c["status"] == "True"), None)


def with_condition(
    conditions: list[Obj], kind: str, reason: str, message: str, *, status: bool = True
) -> list[Obj]:
    """Return the conditions with this one. A new type goes last, where kubectl reads the state."""
    old = next((each for each in conditions if each["type"] == kind), None)
    if (old["status"] == "True" if old else False) == status:
        return conditions
    new = {"type": kind, "status": str(status), "reason": reason, "message": message}
    new["lastTransitionTime"] = now()
    return [new if each is old else each for each in conditions] if old else [*conditions, new]
