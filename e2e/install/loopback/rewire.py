"""A Helm post-renderer that leads the API server's calls to a manager on loopback.

The calls still go by the Services' names, so the manager's certificate is checked for those.
"""

import json
import os
import sys

import yaml


def hooks_of(doc):
    conversion = doc.get("spec", {}).get("conversion", {}).get("webhook")
    return filter(None, doc.get("webhooks") or [conversion])


def rewired(docs, ports):
    for doc in docs:
        for hook in hooks_of(doc):
            hook["clientConfig"]["service"]["port"] = ports["webhook"]
        if doc["kind"] == "APIService":
            doc["spec"]["service"]["port"] = ports["visibility"]
        if doc["kind"] == "Service":
            doc["spec"] = {"type": "ExternalName", "externalName": "localhost"}
    return docs


if __name__ == "__main__":
    given = list(filter(None, yaml.load_all(sys.stdin, yaml.CSafeLoader)))
    ports = json.loads(os.environ["LOOPBACK_PORTS"])
    yaml.dump_all(rewired(given, ports), sys.stdout, yaml.CSafeDumper)
