"""Files for `plan`, and its answers."""

import json


def saved(path, *objects):
    path.write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": objects}))
    return str(path)


def planned(world, planner, *flags):
    """Run `plan`, and return its JSON with the scenario's effects in each list, by object."""
    done = planner.run("plan", *flags, "-o", "json")
    assert done.returncode == 0, done.stderr
    found = json.loads(done.stdout)
    for name in ("starts", "evicts", "borrows", "strands", "waits"):
        ours = (each for each in found[name] if each["namespace"] == world.namespace)
        found[name] = {each["object"]: each for each in ours}
    return found
