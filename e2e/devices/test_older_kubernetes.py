"""A Configuration with device mappings, on a cluster that does not serve `resource.k8s.io/v1`."""

from e2e.support.basics import waits
from e2e.support.devices import API, MAPPINGS, claiming
from e2e.support.sandbox import control_plane, started_manager
from e2e.support.waiting import eventually
from e2e.support.world import World, condition


def test_all_other_work_is_admitted(tmp_path_factory):
    with control_plane(tmp_path_factory, dra=False) as cluster:
        world = World(cluster, started_manager(cluster))
        world.manager.configure({"resources": {"deviceClassMappings": MAPPINGS}})
        assert not cluster.kube.serves(API)
        world.queue(cpu=2, queueingStrategy="StrictFIFO")
        sets = [{"name": "main", "count": 1, "template": claiming("gpus")}]
        stuck = waits(world, world.workload("claiming", podSets=sets), "Inadmissible", seconds=0)
        world.job()
        world.runs(1)
        # The manager concludes that only once discovery has lacked the API twice.
        told = f"does not serve {API}"
        eventually(lambda: told in condition(world.kube.get(stuck), "QuotaReserved")["message"], 30)
