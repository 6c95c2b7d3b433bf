"""The fields that queueing reads of the kinds of dynamic resource allocation.

A driver's opaque `config` can hold credentials, and its `status` of a device can hold addresses.
Neither is listed. Selectors stay, and so do all attributes, since a planned job may select on any.
"""

from pykueue.api.kinds import DEVICE_CLASS, RESOURCE_CLAIM, RESOURCE_CLAIM_TEMPLATE, RESOURCE_SLICE
from pykueue.planning.pruning import FLAG, NUMBER, TEXT, Fields, ListOf, MapOf, Schema, at_path

_SELECTORS = ListOf(Fields("cel", cel=Fields("expression", expression=TEXT)))
_WANTED: dict[str, Schema] = {
    "deviceClassName": TEXT,
    "allocationMode": TEXT,
    "count": NUMBER,
    "selectors": _SELECTORS,
}
_REQUEST = Fields(
    "name",
    name=TEXT,
    exactly=Fields("deviceClassName", adminAccess=FLAG, **_WANTED),
    firstAvailable=ListOf(Fields("name", "deviceClassName", name=TEXT, **_WANTED)),
)
# Constraints are kept only so that an edit of them is refused, as that of any other field is.
_CONSTRAINT = Fields(requests=ListOf(TEXT), matchAttribute=TEXT, distinctAttribute=TEXT)
_CLAIM_SPEC = Fields(devices=Fields(requests=ListOf(_REQUEST), constraints=ListOf(_CONSTRAINT)))
_DEVICE_ID = "request", "driver", "pool", "device"
_RESULT = Fields(*_DEVICE_ID, adminAccess=FLAG, **dict.fromkeys(_DEVICE_ID, TEXT))

_VALUES = MapOf(Fields(value="quantity"))
_DEVICE = Fields(
    "name",
    name=TEXT,
    allowMultipleAllocations=FLAG,
    attributes=MapOf(Fields(string=TEXT, version=TEXT, int=NUMBER, bool=FLAG)),
    capacity=_VALUES,
    consumesCounters=ListOf(Fields(counters=_VALUES)),
)
_POOL = Fields(
    "name", "resourceSliceCount", name=TEXT, generation=NUMBER, resourceSliceCount=NUMBER
)
_SLICE_SPEC = Fields(
    "driver",
    "pool",
    driver=TEXT,
    pool=_POOL,
    nodeName=TEXT,
    devices=ListOf(_DEVICE),
    sharedCounters=ListOf(Fields(counters=_VALUES)),
)

SCHEMAS: dict[tuple[str, str], Schema] = {
    (kind.group, kind.name): schema
    for kind, schema in (
        (DEVICE_CLASS, Fields(spec=Fields(selectors=_SELECTORS, extendedResourceName=TEXT))),
        (RESOURCE_CLAIM_TEMPLATE, Fields("spec", spec=Fields("spec", spec=_CLAIM_SPEC))),
        (
            RESOURCE_CLAIM,
            Fields(spec=_CLAIM_SPEC, status=at_path("allocation.devices.results", ListOf(_RESULT))),
        ),
        (RESOURCE_SLICE, Fields("spec", spec=_SLICE_SPEC)),
    )
}
