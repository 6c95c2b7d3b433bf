"""The discovery and OpenAPI documents that describe the API to the aggregator and its clients."""

from collections.abc import Sequence

from pykueue.api.kinds import CLUSTER_QUEUE, LOCAL_QUEUE
from pykueue.api.objects import Obj
from pykueue.manager.visibility.endpoint import GROUP, VERSIONS, Endpoint

_STRING = {"type": "string"}
_PARENT_KINDS = {kind.plural: kind.name for kind in (CLUSTER_QUEUE, LOCAL_QUEUE)}


def documents(endpoints: Sequence[Endpoint]) -> dict[str, Obj]:
    """Return every document, by the path at which it is served.

    The aggregator derives aggregated discovery and OpenAPI 3 from these.
    """
    versions = [{"groupVersion": f"{GROUP}/{each}", "version": each} for each in VERSIONS]
    group = {"name": GROUP, "versions": versions, "preferredVersion": versions[0]}
    return {
        "/apis": {"apiVersion": "v1", "kind": "APIGroupList", "groups": [group]},
        f"/apis/{GROUP}": {"apiVersion": "v1", "kind": "APIGroup"} | group,
        **{f"/apis/{GROUP}/{each}": _resource_list(each, endpoints) for each in VERSIONS},
        "/openapi/v2": _openapi(endpoints),
    }


def _resource_list(version: str, endpoints: Sequence[Endpoint]) -> Obj:
    resources = [row for each in endpoints if version in each.versions for row in _resources(each)]
    header = {"apiVersion": "v1", "kind": "APIResourceList"}
    return header | {"groupVersion": f"{GROUP}/{version}", "resources": resources}


def _resources(endpoint: Endpoint) -> list[Obj]:
    """Return the discovery entries of an endpoint: its resource, and any subresource.

    None can be listed, so the garbage collector and the namespace controller ignore them.
    """
    name, singular = endpoint.resource, endpoint.resource.removesuffix("s")
    own = {"name": name, "singularName": singular, "namespaced": endpoint.namespaced}
    readable = {"kind": endpoint.kind, "verbs": ["get"]}
    if not endpoint.subresource:
        return [own | readable]
    below = {"name": f"{name}/{endpoint.subresource}", "singularName": ""}
    return [own | {"kind": _PARENT_KINDS[name], "verbs": []}, own | below | readable]


def _openapi(endpoints: Sequence[Endpoint]) -> Obj:
    paths, definitions = {}, {}
    for each in endpoints:
        for version in each.versions:
            name = ".".join([*reversed(GROUP.split(".")), version, each.kind])
            identity = {"group": GROUP, "version": version, "kind": each.kind}
            header = {"apiVersion": _STRING, "kind": _STRING, "metadata": {"type": "object"}}
            definitions[name] = {
                "type": "object",
                "description": each.description,
                "properties": header | each.schema,
                "x-kubernetes-group-version-kind": [identity],
            }
            paths[each.path(version)] = {"get": _operation(each, identity, name)}
    info = {"title": "pykueue visibility API", "version": VERSIONS[0]}
    return {"swagger": "2.0", "info": info, "paths": paths, "definitions": definitions}


def _operation(endpoint: Endpoint, identity: Obj, definition: str) -> Obj:
    in_path = ["namespace", "name"] if endpoint.namespaced else ["name"]
    parameters: list[Obj] = [{"name": n, "in": "path", "required": True} | _STRING for n in in_path]
    parameters += [{"name": n, "in": "query"} | about for n, about in endpoint.parameters.items()]
    words = identity["version"], endpoint.resource, endpoint.subresource
    answer = {"description": "OK", "schema": {"$ref": f"#/definitions/{definition}"}}
    return {
        "operationId": "readKueueVisibility" + "".join(word.capitalize() for word in words),
        "description": endpoint.description,
        "produces": ["application/json"],
        "parameters": parameters,
        "responses": {"200": answer},
        "x-kubernetes-action": "get",
        "x-kubernetes-group-version-kind": identity,
    }
