"""What `why` and `jobs` say of plain manifests, which have no pods."""

import json

import yaml
from click.testing import CliRunner

from pykueue.cli.main import main
from pykueue.sandbox.nodes import node
from tests import builders as b


def ask(command, *manifests, cpu=8):
    """Return the exit code and the JSON of a command, for one queue and two nodes of 8 CPUs."""
    nodes = [node(name, {}, {"cpu": "8"}) for name in ("n0", "n1")]
    queues = [b.flavor(), b.cluster_queue(cpu=cpu), b.local_queue()]
    text = yaml.safe_dump_all(json.loads(json.dumps([*nodes, *queues, *manifests])))
    arguments = [*command.split(), "-n", manifests[0]["metadata"]["namespace"]]
    result = CliRunner().invoke(main, [*arguments, "--from", "-", "-o", "json"], text)
    return result.exit_code, json.loads(result.stdout)


def deployment(replicas):
    pod = b.template(cpu=2)
    pod = pod | {"metadata": {"labels": {"app": "web"}}}
    spec = {"replicas": replicas, "selector": {"matchLabels": {"app": "web"}}, "template": pod}
    return b.queued("apps/v1", "Deployment", "web", "main", **spec)


def test_a_pod_larger_than_every_node_is_not_said_to_run():
    wide, fitting = b.job("wide", pod=b.template(cpu=9)), b.job("fits", pod=b.template(cpu=8))
    code, answer = ask("why job/wide", wide, cpu=32)
    assert (code, answer["verdict"]) == (8, "UNSCHEDULABLE")
    assert answer["headline"] == "a pod needs 9 cpu, and the largest node of flavor default has 8."
    _, listed = ask("jobs", wide, fitting, cpu=32)
    verdicts = {each["object"]: each["verdict"] for each in listed["items"]}
    assert verdicts == {"job/wide": "UNSCHEDULABLE", "job/fits": "RUNNING"}


def test_the_text_of_a_remedy_that_pauses_a_deployment_names_each_pod_that_stops():
    _, answer = ask("why job/w", deployment(3), b.job("w", pod=b.template(cpu=8)))
    (remedy,) = (each for each in answer["remedies"] if "pause" in each["text"])
    assert len(remedy["victims"]) == 3
    assert all(each["object"] in remedy["text"] for each in remedy["victims"])


def test_a_deployment_is_told_how_to_get_the_priority_with_which_it_would_start():
    queue = b.cluster_queue(cpu=8, preemption={"withinClusterQueue": "LowerPriority"})
    others = b.job("x", pod=b.template(cpu=8)), queue, b.priority_class("high", 9)
    _, answer = ask("why deploy/web", *others, deployment(2))
    (line,) = (each for each in answer["details"] if "priority class high" in each)
    assert line.endswith("priority-class=high, which replaces its pods.")


def test_a_job_whose_leader_does_not_fit_is_not_said_to_need_only_that():
    job = b.pytorchjob(pods=3, pod=b.template(cpu=2))
    master = {"replicas": 1, "template": b.template(cpu=1)}
    job["spec"]["pytorchReplicaSpecs"]["Master"] = master
    _, answer = ask("why pytorchjob/train", b.job("x", pod=b.template(cpu=8)), job)
    assert answer["headline"].startswith(
        "needs 1 cpu of flavor default (and 6 more for its other pods), and none is free"
    )
