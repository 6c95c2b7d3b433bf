"""A pod template as large as those of real training jobs: about 7 KiB of JSON."""

import hashlib


def real_template(run, requests=None):
    """Return a template with three containers, 50 variables and 5 volumes.

    Its values are different for each `run`, and partly random, as digests and run IDs are.
    """
    main = _container("main", run, variables=36) | {
        "resources": {"requests": requests or {"cpu": "1"}}
    }
    volumes = [{"name": f"data-{i}", "configMap": {"name": f"data-{i}"}} for i in range(5)]
    spec = {
        "restartPolicy": "Never",
        "initContainers": [_container("fetch", run, variables=7)],
        "containers": [main, _container("logs", run, variables=7)],
        "volumes": volumes,
    }
    return {"metadata": {"labels": {"team": "vision"}}, "spec": spec}


def _container(name, run, variables):
    def digest(what):
        return hashlib.sha256(f"{run}/{name}/{what}".encode()).hexdigest()

    env = [
        {"name": f"{name.upper()}_SETTING_{i}", "value": f"/mnt/data/runs/{run}/{digest(i)[:28]}"}
        for i in range(variables)
    ]
    env += [
        {"name": f"KEY_{i}", "valueFrom": {"secretKeyRef": {"name": "team", "key": f"key-{i}"}}}
        for i in range(6)
    ]
    return {
        "name": name,
        "image": f"example.com/ml/{name}@sha256:{digest('image')}",
        "args": ["train", f"--run={run}"],
        "env": env,
        "volumeMounts": [{"name": f"data-{i}", "mountPath": f"/mnt/data/{i}"} for i in range(5)],
    }


def real_sized(obj):
    """Return a Job or a bare Workload with real templates in place of its tiny ones.

    The templates request what they did before. Any other object is returned as it is.
    """
    name, spec = obj["metadata"]["name"], obj.get("spec", {})
    if obj["kind"] == "Job":
        return obj | {"spec": _with_real_template(spec, name)}
    if obj["kind"] == "Workload" and "ownerReferences" not in obj["metadata"]:
        pod_sets = [_with_real_template(pod_set, name) for pod_set in spec["podSets"]]
        return obj | {"spec": spec | {"podSets": pod_sets}}
    return obj


def _with_real_template(parent, run):
    tiny = parent["template"]
    if len(tiny["spec"]["containers"]) > 1:
        return parent
    real = real_template(run)
    containers = real["spec"]["containers"]
    containers[0]["resources"] = tiny["spec"]["containers"][0].get("resources", {})
    spec = real["spec"] | tiny["spec"] | {"containers": containers}
    return parent | {"template": tiny | {"spec": spec}}
