"""The Spark properties of a SparkApplication, and the size of the pods that follows from them.

The operator turns an application into `--conf` arguments of spark-submit, of which the last for a
key wins. `spec.memoryOverheadFactor` comes before `sparkConf`, and the fields of `driver` and
`executor` come after it. Spark then sizes its own container in each pod:

    cpu      coreRequest, else cores, else 1
    memory   memory, else 1g
             + memoryOverhead, else the larger of memory x the factor and the minimum (384m)
             + for an executor, the off-heap memory and PySpark's

The factor is the role's own, else the application's, else 0.1, or 0.4 for Python and R. So a Python
executor with `memory: 10g` requests 14Gi.

`sparkConf` often has passwords. A message quotes only the values of properties that size pods.
"""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple, TypeVar

from pykueue.api.faults import Fault
from pykueue.api.objects import Obj
from pykueue.api.quantity import QuantityError, parse_quantity
from pykueue.api.syntax import escaped, quoted
from pykueue.integrations.kinds.kind import MalformedJob

DRIVER, EXECUTOR = ROLES = "driver", "executor"
INSTANCES = "spark.executor.instances"

_T = TypeVar("_T")
_TYPE_NAMES = {dict: "an object", list: "a list", str: "text", int: "a whole number"}

_SHARED_FACTOR = "spark.kubernetes.memoryOverheadFactor"
_DYNAMIC_ALLOCATION = "spark.dynamicAllocation.enabled", "spark.streaming.dynamicAllocation.enabled"
_ALLOCATOR = "spark.kubernetes.allocation.pods.allocator"
# The property that each field of a role sets. `{}` stands for the role.
_ROLE_FIELDS = {
    "cores": "spark.{}.cores",
    "coreRequest": "spark.kubernetes.{}.request.cores",
    "coreLimit": "spark.kubernetes.{}.limit.cores",
    "memory": "spark.{}.memory",
    "memoryOverhead": "spark.{}.memoryOverhead",
    "instances": "spark.{}.instances",
}
# Properties that change the pods in ways that the application does not show, with their remedies.
_OPAQUE = {
    "podTemplateFile": "names a file that the queue cannot read. Use spec.{}.template instead",
    "pod.featureSteps": "runs code that may resize or move the pods. Use spec.{}.template instead",
    "pod.excludedFeatureSteps": "changes how Spark builds the {} pods. Remove it",
}

# The properties of which the value is read, and those of which only the presence is.
SIZING_KEYS = re.compile(
    r"""spark\.(
        (driver|executor)\.(cores|memory|memoryOverhead(Factor)?|minMemoryOverhead)
        | (driver|executor)\.resource\.[^.]+\.(amount|vendor)
        | yarn\.(driver|executor)\.memoryOverhead
        | executor\.(instances|pyspark\.memory)
        | memory\.offHeap\.(enabled|size)
        | (streaming\.)?dynamicAllocation\.enabled
        | kubernetes\.(memoryOverheadFactor|allocation\.pods\.allocator)
        | kubernetes\.(driver|executor)\.(request|limit)\.cores
        | kubernetes\.((driver|executor)\.)?node\.selector\.[^=]+
    )""",
    re.VERBOSE,
)
OPAQUE_KEYS = [f"spark.kubernetes.{role}.{suffix}" for role in ROLES for suffix in _OPAQUE]

_MEBIBYTE = 2**20
_BYTES_PER_UNIT = {"b": 1} | {
    letter + ending: 1024**power
    for power, letter in enumerate("kmgtp", start=1)
    for ending in ("", "b")
}
_SIZE = re.compile(r"([0-9]{1,18})([a-z]*)")
_WHOLE_NUMBER = re.compile(r"\+?[0-9]{1,9}")
_DECIMAL = re.compile(r"\+?([0-9]{1,9}(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9])?")
_DEFAULT_MEMORY_MIB, _LEAST_OVERHEAD_MIB = 1024, 384
_JVM_FACTOR, _NON_JVM_FACTOR = 0.1, 0.4


def typed_at(obj: Obj, path: str, expected: type[_T], prefix: str = "") -> _T:
    """Return the value at a path of field names joined by dots, or else an empty one of its type.

    A value of another type raises MalformedJob, with `prefix` before the path.
    """
    parents, _, field = path.rpartition(".")
    value = (typed_at(obj, parents, dict, prefix) if parents else obj).get(field)
    if value is not None and type(value) is not expected:
        raise MalformedJob(prefix + path, f"must be {_TYPE_NAMES[expected]}")
    return expected() if value is None else value


def conf_field(key: str) -> str:
    return f"spec.sparkConf[{escaped(key)}]"


def language_of(main_file: str) -> str | None:
    """Return Python or R for a main file that spark-submit takes to be in that language."""
    return (
        "Python" if main_file.endswith(".py") else "R" if main_file[-2:] in (".R", ".r") else None
    )


class Setting(NamedTuple):
    """The value of one property, and the field of the application that gives it."""

    field: str
    value: Any

    @property
    def text(self) -> str:
        return str(self.value).strip()

    def malformed(self, expected: str) -> MalformedJob:
        return MalformedJob(self.field, f"must be {expected}, but is {quoted(self.value)}")

    def as_count(self) -> int:
        if not _WHOLE_NUMBER.fullmatch(self.text):
            raise self.malformed("a whole number, and not negative")
        return int(self.text)

    def as_factor(self) -> float:
        if not _DECIMAL.fullmatch(self.text):
            raise self.malformed("a decimal number such as 0.2, and not negative")
        return float(self.text)

    def as_flag(self) -> bool:
        if self.text.lower() not in ("true", "false"):
            raise self.malformed("true or false")
        return self.text.lower() == "true"

    def as_quantity(self) -> str:
        try:
            if parse_quantity(self.text) >= 0:
                return self.text
        except QuantityError:
            pass
        raise self.malformed("a quantity such as 2 or 500m, and not negative")

    def as_mebibytes(self, default_unit: str = "m") -> int:
        """Read a size in Java's units, in which `m` is 2**20 bytes. Round down, as Spark does."""
        match = _SIZE.fullmatch(self.text.lower())
        if not match or (unit := match[2] or default_unit) not in _BYTES_PER_UNIT:
            raise self.malformed("a whole number with one of Java's units, such as 512m or 4g")
        return int(match[1]) * _BYTES_PER_UNIT[unit] // _MEBIBYTE


class SparkConf:
    """The properties with which an application is submitted. Any method may raise MalformedJob."""

    def __init__(self, job: Obj) -> None:
        self._job = job
        self._given: Obj = typed_at(job, "spec.sparkConf", dict)
        self._by_fields = {
            key.format(role): Setting(f"spec.{role}.{field}", own[field])
            for role in ROLES
            if (own := typed_at(job, f"spec.{role}", dict))
            for field, key in _ROLE_FIELDS.items()
            if own.get(field) is not None
        }
        factor = job["spec"].get("memoryOverheadFactor") if job.get("spec") else None
        if factor not in (None, "") and _SHARED_FACTOR not in self._given:
            self._by_fields[_SHARED_FACTOR] = Setting("spec.memoryOverheadFactor", factor)

    def get(self, *keys: str) -> Setting | None:
        """Return the first of these properties that is set."""
        for key in keys:
            if key in self._by_fields:
                return self._by_fields[key]
            if self._given.get(key) is not None:
                return Setting(conf_field(key), self._given[key])
        return None

    def under(self, prefix: str) -> dict[str, Setting]:
        """Return the entries of `sparkConf` that have a prefix, by the rest of their keys."""
        return {
            key.removeprefix(prefix): Setting(conf_field(key), value)
            for key, value in self._given.items()
            if key.startswith(prefix) and value is not None
        }

    def executors(self) -> int:
        """Return the number of executors. The default is the operator's."""
        instances = self.get(INSTANCES)
        return instances.as_count() if instances else 1

    def resources(self, role: str) -> Obj:
        """Return the requests and limits that Spark gives its own container in a role's pods."""
        memory = f"{self._total_memory(role)}Mi"
        requests, limits = {"cpu": "1", "memory": memory}, {"memory": memory}
        if request := self.get(f"spark.kubernetes.{role}.request.cores"):
            requests["cpu"] = request.as_quantity()
        elif cores := self.get(f"spark.{role}.cores"):
            requests["cpu"] = str(cores.as_count())
        if limit := self.get(f"spark.kubernetes.{role}.limit.cores"):
            limits["cpu"] = limit.as_quantity()
        return {"requests": requests, "limits": limits | self._devices(role)}

    def _total_memory(self, role: str) -> int:
        total = heap = self._mebibytes(f"spark.{role}.memory", _DEFAULT_MEMORY_MIB)
        # Spark still takes the name from YARN, even on Kubernetes.
        if overhead := self.get(
            f"spark.{role}.memoryOverhead", f"spark.yarn.{role}.memoryOverhead"
        ):
            total += overhead.as_mebibytes()
        else:
            least = self._mebibytes(f"spark.{role}.minMemoryOverhead", _LEAST_OVERHEAD_MIB)
            total += max(int(self._overhead_factor(role) * heap), least)
        if role == DRIVER:
            return total
        size = self.get("spark.memory.offHeap.size")
        if size and (enabled := self.get("spark.memory.offHeap.enabled")) and enabled.as_flag():
            total += size.as_mebibytes(default_unit="b")
        if self._language() == "Python":
            total += self._mebibytes("spark.executor.pyspark.memory", 0)
        return total

    def _mebibytes(self, key: str, default: int) -> int:
        setting = self.get(key)
        return setting.as_mebibytes() if setting else default

    def _overhead_factor(self, role: str) -> float:
        if factor := self.get(f"spark.{role}.memoryOverheadFactor", _SHARED_FACTOR):
            return factor.as_factor()
        return _NON_JVM_FACTOR if self._language() in ("Python", "R") else _JVM_FACTOR

    def _language(self) -> str:
        """Return the application's language. The main file decides, whatever `type` says."""
        main_file = typed_at(self._job, "spec.mainApplicationFile", str)
        return language_of(main_file) or typed_at(self._job, "spec.type", str)

    def _devices(self, role: str) -> dict[str, str]:
        """Return the extended resources that Spark's own resource scheduling asks for."""
        prefix, devices = f"spark.{role}.resource.", {}
        for rest, amount in self.under(prefix).items():
            name, _, field = rest.partition(".")
            if field != "amount" or not (count := amount.as_count()):
                continue
            if (vendor := self.get(f"{prefix}{name}.vendor")) is None:
                message = "must be set beside the amount, to a domain such as nvidia.com"
                raise MalformedJob(conf_field(f"{prefix}{name}.vendor"), message)
            devices[f"{vendor.text}/{name}"] = str(count)
        return devices

    def uncountable(self) -> Iterator[Fault]:
        """Yield the properties under which the number or size of the pods cannot be known."""
        for key in _DYNAMIC_ALLOCATION:
            if (enabled := self.get(key)) and enabled.as_flag():
                message = "must be false, since the quota is for a fixed number of executors"
                yield Fault(enabled.field, f"{message}. Set spec.executor.instances")
        for role in ROLES:
            for suffix, message in _OPAQUE.items():
                if setting := self.get(f"spark.kubernetes.{role}.{suffix}"):
                    yield Fault(setting.field, message.format(role))
        if (allocator := self.get(_ALLOCATOR)) and allocator.text != "direct":
            yield Fault(allocator.field, "must be direct, so that the driver owns the executors")
        for key in self._given:
            if "=" in key:
                # spark-submit splits an argument at its first "=". What follows may be a secret.
                message = "has a key with '=' in it. Give the property and its value separately"
                yield Fault(conf_field(key.partition("=")[0]), message)
