"""Required affinity and anti-affinity between pods, and spread constraints."""

import random
from collections import Counter

import pytest

from pykueue.api import names
from pykueue.api.kinds import NAMESPACE, NODE, POD
from pykueue.scheduling.topology import placed_workloads
from pykueue.scheduling.trial import Trial
from tests.scheduling.topology.site import (
    HOST,
    Site,
    avoiding,
    obj,
    pod_set,
    slices,
    term,
    workload,
)
from tests.scheduling.topology.test_second_pass import second_pass_outcome

X = {"app": "x"}
TEAM = {"required": "rack", "podSetGroupName": "team"}
# Two power feeds cut across the racks.
NODES = {
    f"b1/{path}": (4, {"labels": {"feed": feed}})
    for path, feed in {"r1/a": "1", "r1/b": "1", "r2/c": "1", "r2/d": "2"}.items()
}


def apart(pods, key=HOST, name="main", **request):
    return pod_set(pods, name=name, spec=avoiding(term(key)), labels=X, **request)


WITHIN_A_SET = {
    "one to a node": (apart(3), {"a": 1, "b": 1, "c": 1}),
    "too few nodes": (apart(5), None),
    "too few nodes in a rack": (apart(3, required="rack"), None),
    "one to a rack": (apart(2, "rack"), {"a": 1, "c": 1}),
    "one to a rack, in one rack": (apart(2, "rack", required="rack"), None),
    "one to a rack, near each other": (apart(2, "rack", preferred="rack"), {"a": 1, "c": 1}),
    "the rack with two feeds": (apart(2, "feed", required="rack"), {"c": 1, "d": 1}),
    "a slice on two feeds": (apart(2, "feed", **slices(2, "rack")), {"c": 1, "d": 1}),
    "too few feeds": (apart(3, "feed"), None),
    "a label that no node has": (apart(2, "row"), {"a": 2}),
    "a term about other pods": (pod_set(2, spec=avoiding(term())), {"a": 2}),
    "a term about another namespace": (
        pod_set(2, spec=avoiding(term(namespaces=["other"])), labels=X),
        {"a": 2},
    ),
    "a term about all namespaces": (
        pod_set(2, spec=avoiding(term(namespaceSelector={})), labels=X),
        {"a": 1, "b": 1},
    ),
    "a term without a selector": (pod_set(2, spec=avoiding({"topologyKey": HOST})), {"a": 2}),
}


@pytest.mark.parametrize(("asked", "placed"), WITHIN_A_SET.values(), ids=WITHIN_A_SET)
def test_anti_affinity_within_a_pod_set(asked, placed):
    assert Site(NODES).where(asked) == placed


def test_the_message_names_the_limit():
    message = Site(NODES).place(workload("w", apart(3, "feed"))).message
    assert "only 2 out of 3 pod(s) at most 1 to a feed for its podAntiAffinity" in message


def test_racks_of_one_name_in_two_blocks_are_one_domain_to_kube_scheduler():
    assert Site({"b1/r1/a": 1, "b2/r1/b": 1}).where(apart(2, "rack")) is None


def test_without_the_hostname_level_a_rack_takes_as_many_as_it_has_nodes():
    site = Site(NODES, ("rack",))
    assert site.where(apart(3)) == {"r1": 2, "r2": 1}
    assert site.where(apart(3, required="rack")) is None


EVERY_POD = {"topologyKey": HOST, "labelSelector": {}}
SELECTED = {
    "a Job's name": ("Job", term(labels={"job-name": "job"}), True),
    "its newer label": ("Job", term(labels={"batch.kubernetes.io/job-name": "job"}), True),
    "another Job's name": ("Job", term(labels={"job-name": "other"}), False),
    "the same Job": ("Job", EVERY_POD | {"matchLabelKeys": ["controller-uid"]}, True),
    "other Jobs": ("Job", EVERY_POD | {"mismatchLabelKeys": ["job-name"]}, False),
    "a JobSet": ("JobSet", term(labels={"jobset.sigs.k8s.io/jobset-name": "job"}), True),
    "a Job of a JobSet": ("JobSet", term(labels={"job-name": "job-main-0"}), True),
    "Kubeflow": ("PyTorchJob", term(labels={"training.kubeflow.org/replica-type": "main"}), True),
    "Ray": ("RayCluster", term(labels={"ray.io/cluster": "job"}), True),
    "a set": ("LeaderWorkerSet", term(labels={"leaderworkerset.sigs.k8s.io/name": "job"}), True),
    "the pod set": (None, term(labels={names.POD_SET_LABEL: "main"}), True),
}


@pytest.mark.parametrize(("owner", "avoided", "selects"), SELECTED.values(), ids=SELECTED)
def test_terms_see_the_labels_that_controllers_add(owner, avoided, selects):
    placed = Site(NODES).admit("job", pod_set(2, spec=avoiding(avoided)), owner=owner)
    assert placed == ({"a": 1, "b": 1} if selects else {"a": 2})


def test_the_labels_of_a_group_are_those_of_its_pods():
    site = Site(NODES)
    for name in "pq":
        site.member(name, "team", X)
    assert site.admit("team", pod_set(2, spec=avoiding(term()))) == {"a": 1, "b": 1}


def test_a_stateful_set_has_its_templates_labels_and_grows_apart():
    site = Site(NODES)
    site.stateful_set("web", {0: (HOST, "b")}, template={"metadata": {"labels": X}})
    placed = site.admit("web", pod_set(1, spec=avoiding(term("rack"))), owner="StatefulSet")
    assert (placed, site.grow("web", 2)) == ({"b": 1}, {"b": 1, "c": 1})
    assert site.grow("web", 3) is None


def test_volumes_in_one_domain_cannot_serve_pods_that_must_be_apart():
    site = Site(NODES)
    site.stateful_set("web", {0: (HOST, "a"), 1: (HOST, "b")}, template={"metadata": {"labels": X}})
    assert site.admit("web", pod_set(2, spec=avoiding(term("rack"))), owner="StatefulSet") is None


@pytest.mark.parametrize("asked", [{}, TEAM], ids=["apart", "as a group"])
@pytest.mark.parametrize("with_term", ["leader", "main"])
def test_either_pod_sets_term_keeps_two_apart(asked, with_term):
    sets = [
        pod_set(
            pods,
            name=name,
            **asked,
            **({"spec": avoiding(term())} if name == with_term else {"labels": X}),
        )
        for name, pods in (("leader", 1), ("main", 2))
    ]
    leader, workers = Site(NODES).where(*sets)
    assert leader.keys().isdisjoint(workers)
    assert Site({"b1/r1/a": 9}).where(*sets) is None


def test_an_earlier_pod_set_is_packed_so_that_a_later_one_can_keep_away():
    site = Site({"b1/r1/a": 1, "b1/r1/b": 2, "b1/r1/c": 2})
    sets = pod_set(2, name="x", labels=X), pod_set(2, spec=avoiding(term()))
    first, second = site.where(*sets)
    assert first.keys().isdisjoint(second)


def test_workloads_keep_apart_and_wake_each_other():
    site = Site({"b1/r1/a": 4, "b1/r1/b": 4})
    assert [site.admit(name, apart(1)) for name in "pq"] == [{"a": 1}, {"b": 1}]
    for asked in (apart(1), pod_set(1, labels=X)):
        failure = site.place(workload("third", asked))
        assert failure.is_workload_specific and "podAntiAffinity keeps apart" in failure.message
    assert site.where(pod_set(1)) and site.where(apart(1), empty=True)
    with Trial() as trial:
        site.cache.try_usage(trial, "uid-q", -1)
        assert site.where(apart(1)) == {"b": 1}


def test_a_pod_that_outlives_its_workload_still_keeps_others_away():
    site = Site({"b1/r1/a": 4})
    site.pod("old", "a", of="gone", labels=X, **avoiding(term()))
    assert site.where(apart(1)) is None
    site.delete(POD, "old")
    assert site.where(apart(1))


def test_a_workload_that_is_reserved_before_its_pods_are_seen_gets_their_labels():
    site = Site({"b1/r1/a": 4})
    site.admit("team", pod_set(1))
    site.member("p", "team", X)
    assert second_pass_outcome(site) is None
    assert site.where(pod_set(1, spec=avoiding(term()))) is None


def test_a_large_group_is_seen_with_its_present_labels_without_being_counted_anew(monkeypatch):
    site = Site({"b1/r1/a": 101})
    site.admit("team", pod_set(100))
    site.cache.run_second_pass(0, ())
    monkeypatch.setattr(placed_workloads, "admission_usage", None)
    avoiding_x = pod_set(1, spec=avoiding(term()))
    assert site.where(avoiding_x) == {"a": 1}
    site.member("p", "team", X)
    assert second_pass_outcome(site) is None
    assert site.where(avoiding_x) is None
    site.member("p", "team")
    assert site.cache.take_freed_flavors() == {"racked"}
    site.reserve(site.reserved["team"]._replace(reclaimable={"main": 99}))
    assert site.where(avoiding_x) == {"a": 1}
    assert site.where(pod_set(2)) is None
    monkeypatch.undo()
    site.reserve(site.reserved["team"]._replace(reclaimable={"main": 100}))
    assert site.where(pod_set(101)) == {"a": 101}


def test_the_term_of_a_large_group_follows_the_labels_of_its_pods():
    site, apart_from_own = Site({"b1/r1/a": 101}), term(matchLabelKeys=["run"])
    site.member("p", "team", {"run": "1"})
    site.admit("team", pod_set(100, spec=avoiding(apart_from_own)))
    other = pod_set(1, labels=X | {"run": "2"})
    assert site.where(other) == {"a": 1}
    site.member("p", "team", {"run": "2"})
    assert site.where(other) is None


def test_a_namespace_selector_reads_the_namespaces_labels():
    site = Site(NODES)
    asked = pod_set(2, spec=avoiding(term(namespaceSelector={"matchLabels": X})), labels=X)
    assert site.where(asked) == {"a": 2}
    site.put(NAMESPACE, obj("ns", labels=X))
    assert site.where(asked) == {"a": 1, "b": 1}


def test_a_replacement_may_be_in_the_domain_of_the_failed_node_but_of_no_other():
    site = Site(NODES | {"b1/r1/b": 9})
    assert site.admit("job", apart(2, "rack")) == {"a": 1, "c": 1}
    site.node("b1/r1/a", 4, ready=False)
    assert second_pass_outcome(site) == "bc"
    site.delete(NODE, "b")
    assert second_pass_outcome(site).startswith("evicted")


def with_affinity(key, labels=None):
    return avoiding(term(key, labels), kind="podAffinity")


COLOCATED = {
    "on one node": ([pod_set(5, spec=with_affinity(HOST), labels=X)], None),
    "on one feed": ([pod_set(9, spec=with_affinity("feed"), labels=X)], {"a": 4, "b": 4, "c": 1}),
    "the tightest feed": ([pod_set(3, spec=with_affinity("feed"), labels=X)], {"d": 3}),
    "with another pod set": (
        [pod_set(1, name="x", labels=X), pod_set(4, spec=with_affinity("feed"))],
        [{"a": 1}, {"b": 4}],
    ),
    "a label that no node has": ([pod_set(1, spec=with_affinity("row"), labels=X)], None),
    "with other people's pods": ([pod_set(5, spec=with_affinity(HOST))], {"a": 4, "b": 1}),
}


@pytest.mark.parametrize(("pod_sets", "placed"), COLOCATED.values(), ids=COLOCATED)
def test_affinity_among_its_own_pods(pod_sets, placed):
    assert Site(NODES).where(*pod_sets) == placed


def test_pods_join_those_that_their_affinity_selects():
    site = Site(NODES)
    site.admit("web", pod_set(1, spec=with_affinity("feed"), labels=X), owner="StatefulSet")
    assert site.grow("web", 4) == {"d": 4}
    assert (
        "podAffinity keeps its pods in one feed"
        in site.place(workload("more", pod_set(1, spec=with_affinity("feed"), labels=X))).message
    )


SPREAD = {
    "a pinned pod sees one node, and no skew": ({}, 3, {"a": 3}),
    "it looks beyond its selector": ({"nodeAffinityPolicy": "Ignore"}, 3, {"a": 2, "c": 1}),
    "more than the domains are sure to take": ({"nodeAffinityPolicy": "Ignore"}, 5, None),
    "it wants more domains": ({"minDomains": 2}, 3, {"a": 2, "b": 1}),
    "a label that no node has": ({"topologyKey": "row"}, 1, None),
    "only a wish": ({"topologyKey": "row", "whenUnsatisfiable": "ScheduleAnyway"}, 1, {"a": 1}),
}


@pytest.mark.parametrize(("fields", "pods", "placed"), SPREAD.values(), ids=SPREAD)
def test_spread_constraints(fields, pods, placed):
    rule = term("rack", maxSkew=2, whenUnsatisfiable="DoNotSchedule") | fields
    asked = pod_set(pods, spec={"topologySpreadConstraints": [rule]}, labels=X)
    assert Site(NODES).where(asked) == placed


@pytest.mark.parametrize(
    "spec", [avoiding("text"), avoiding({"labelSelector": {}}), {"volumes": [3]}]
)
def test_a_malformed_template_is_reported(spec):
    assert "malformed" in Site(NODES).place(workload("w", pod_set(1, spec=spec))).message


def random_pod_sets(rng):
    def one(name, pods, **request):
        keys = rng.sample([HOST, "rack", "feed"], rng.randint(0, 2))
        spec = avoiding(*(term(key, {"app": rng.choice("xyz")}) for key in keys))
        return pod_set(pods, name=name, spec=spec, labels={"app": rng.choice("xyz")}, **request)

    if rng.random() < 0.3:
        team = {"preferred": "rack", "podSetGroupName": "team"}
        return [one("leader", 1, **team), one("main", rng.randint(2, 3), **team)]
    requests = [{}, {"required": "block"}, {"preferred": "rack"}, slices(2, "rack")]
    return [
        one(f"s{n}", rng.randint(1, 4), **rng.choice(requests)) for n in range(rng.randint(1, 3))
    ]


@pytest.mark.parametrize("seed", range(20))
def test_no_slotment_breaks_a_term_or_overfills_a_node(seed):
    rng, site, pods = random.Random(seed), Site(), []
    for n in range(16):
        site.node(f"b{n // 8}/r{n // 3}/n{n}", 3, {"feed": str(rng.randrange(5))})
    for n in range(15):
        sets = random_pod_sets(rng)
        placed = site.admit(f"w{n}", *sets) or []
        for each, hosts in zip(
            sets, [placed] if isinstance(placed, dict) else placed, strict=False
        ):
            assert sum(hosts.values()) == each["count"]
            pods += [(each["template"], host) for host in Counter(hosts).elements()]
    assert pods and max(Counter(host for _, host in pods).values()) <= 3
    for index, (template, host) in enumerate(pods):
        [terms] = template["spec"]["affinity"]["podAntiAffinity"].values()
        for other, there in pods[:index] + pods[index + 1 :]:
            for each in terms:
                domains = {
                    site.records[NODE, h].meta.labels[each["topologyKey"]] for h in (host, there)
                }
                assert (
                    len(domains) == 2
                    or each["labelSelector"]["matchLabels"] != other["metadata"]["labels"]
                )
