"""What a SparkApplication's pods request, and what cannot be counted."""

import pytest

from pykueue.api.pod_resources import pod_requests
from pykueue.api.quantity import to_amounts
from pykueue.integrations.kinds.spark import SparkApplication
from tests.builders import PREFIX
from tests.engine.harness import Refused
from tests.integrations.kinds.spark_cluster import SparkCluster, spark

PYTHON = {"type": "Python", "mainApplicationFile": "local:///job.py"}
TEN = {"memory": "10g"}
SHARED_FACTOR = "spark.kubernetes.memoryOverheadFactor"
OFF_HEAP = {"spark.memory.offHeap.enabled": "true", "spark.memory.offHeap.size": "1073741824"}
PYSPARK = {"spark.executor.pyspark.memory": "2g"}


def roles(job):
    return SparkApplication().roles(job)


def requests(job):
    return [pod_requests(role.template["spec"]) for role in roles(job)]


# The MiB of the driver's pod and of an executor's, as Spark 4.0.1's own feature steps give them.
MEMORY = {
    "defaults": (spark(), 1408, 1408),
    "the least overhead": (spark(driver={"memory": "512m"}), 896, 1408),
    "a tenth": (spark(executor=TEN), 1408, 11264),
    "rounded down": (spark(executor={"memory": "7777m"}), 1408, 8554),
    "no unit is MiB": (spark(executor={"memory": "2048"}), 1408, 2432),
    "any case and a b": (
        spark(driver={"memory": "2GB"}, executor={"memory": "4194304k"}),
        2432,
        4505,
    ),
    "Python": (spark(executor=TEN, **PYTHON), 1433, 14336),
    "R": (spark(executor=TEN, type="R", mainApplicationFile="local:///job.R"), 1433, 14336),
    "the file decides": (spark(executor=TEN, mainApplicationFile="local:///job.py"), 1433, 14336),
    "an overhead": (spark(executor=TEN | {"memoryOverhead": "100m"}), 1408, 10340),
    "YARN's name for it": (spark(conf={"spark.yarn.executor.memoryOverhead": "3000"}), 1408, 4024),
    "a factor": (spark(executor=TEN, memoryOverheadFactor="0.2", **PYTHON), 1408, 12288),
    "sparkConf beats the factor": (
        spark(conf={SHARED_FACTOR: "0.5"}, executor=TEN, memoryOverheadFactor="0.2"),
        1536,
        15360,
    ),
    "a role's factor is its own": (
        spark(conf={SHARED_FACTOR: "0.5", "spark.driver.memoryOverheadFactor": "1"}),
        2048,
        1536,
    ),
    "another minimum": (spark(conf={"spark.executor.minMemoryOverhead": "1g"}), 1408, 2048),
    "sparkConf alone": (spark(conf={"spark.executor.memory": "10g"}), 1408, 11264),
    "a field beats sparkConf": (
        spark(conf={"spark.executor.memory": "1g"}, executor=TEN),
        1408,
        11264,
    ),
    "off-heap is in bytes": (spark(conf=OFF_HEAP), 1408, 2432),
    "off-heap is off": (
        spark(conf=OFF_HEAP | {"spark.memory.offHeap.enabled": "false"}),
        1408,
        1408,
    ),
    "PySpark's memory": (spark(conf=PYSPARK, **PYTHON), 1433, 3481),
    "is only for Python": (spark(conf=PYSPARK), 1408, 1408),
}


@pytest.mark.parametrize(("job", "driver", "executor"), MEMORY.values(), ids=MEMORY)
def test_memory(job, driver, executor):
    assert [each["memory"] / 2**20 for each in requests(job)] == [driver, executor]


CORES, REQUEST = "spark.executor.cores", "spark.kubernetes.executor.request.cores"
MILLICORES = {
    "default": (spark(), 1000),
    "cores": (spark(executor={"cores": 3, "coreLimit": "8"}), 3000),
    "a request beats cores": (spark(executor={"cores": 3, "coreRequest": "500m"}), 500),
    "cores in sparkConf": (spark(conf={CORES: "4"}), 4000),
    "a field beats sparkConf": (spark(conf={CORES: "4"}, executor={"cores": 2}), 2000),
    "but only for its own key": (spark(conf={REQUEST: "6"}, executor={"cores": 2}), 6000),
}


@pytest.mark.parametrize(("job", "millicores"), MILLICORES.values(), ids=MILLICORES)
def test_cpu(job, millicores):
    assert [each["cpu"] for each in requests(job)] == [1000, millicores]


def test_instances_come_from_the_field_then_sparkconf_and_then_the_operators_default():
    conf = {"spark.executor.instances": "7"}
    jobs = spark(conf=conf, executor={"instances": 3}), spark(conf=conf), spark()
    assert [roles(job)[1].count for job in jobs] == [3, 7, 1]
    created = SparkCluster().create(spark())
    assert created["spec"]["executor"]["instances"] == 1


def sized(name, **amounts):
    return {"name": name, "image": "helper:1", "resources": {"requests": amounts}}


def test_the_template_the_sidecars_and_both_ways_to_ask_for_devices_are_counted():
    main = sized("spark-kubernetes-executor", cpu="64", **{"ephemeral-storage": "1Gi"})
    template = {"spec": {"containers": [sized("log", cpu="100m"), main]}}
    executor = {
        "template": template,
        "sidecars": [sized("log", cpu="100m"), sized("proxy", cpu="200m")],
        "initContainers": [sized("fetch", memory="8Gi")],
        "gpu": {"name": "nvidia.com/gpu", "quantity": 2},
    }
    conf = {
        "spark.executor.resource.fpga.amount": "3",
        "spark.executor.resource.fpga.vendor": "a.io",
    }
    [_, (_, _, pod, *_)] = roles(spark(conf=conf, executor=executor))
    limits = pod["spec"]["containers"][1]["resources"]["limits"]
    assert (limits["nvidia.com/gpu"], limits["a.io/fpga"]) == ("2", "3")
    expected = to_amounts({"cpu": "1300m", "memory": "8Gi", "ephemeral-storage": "1Gi"})
    assert pod_requests(pod["spec"]).items() >= expected.items()


def test_every_node_selector_and_kueues_annotations_reach_the_pod_set():
    rack = PREFIX + "podset-required-topology"
    conf = {
        "spark.kubernetes.node.selector.a": "1",
        "spark.kubernetes.executor.node.selector.b": "2",
        f"spark.kubernetes.executor.annotation.{rack}": "rack",
        "spark.kubernetes.executor.annotation.token": "secret",
    }
    executor = {"template": {"spec": {"nodeSelector": {"c": "3"}}}}
    driver, executors = roles(spark(conf=conf, executor=executor, nodeSelector={"d": "4"}))
    assert list(driver.template["spec"]["nodeSelector"]) == ["a", "d"]
    assert sorted(executors.template["spec"]["nodeSelector"]) == ["a", "b", "c", "d"]
    assert executors.template["metadata"] == {"annotations": {rack: "rack"}}


LAUNCHED = "sparkoperator.k8s.io/launched-by-spark-operator"
REFUSED = {
    "spec.mode: must be cluster": spark(mode="client"),
    "spec.dynamicAllocation.enabled": spark(dynamicAllocation={"enabled": True}),
    "[spark.dynamicAllocation.enabled]: must be false": spark(
        conf={"spark.dynamicAllocation.enabled": " TRUE"}, dynamicAllocation={"enabled": False}
    ),
    "[spark.streaming.dynamicAllocation.enabled]": spark(
        conf={"spark.streaming.dynamicAllocation.enabled": "true"}
    ),
    "must be true or false": spark(conf={"spark.dynamicAllocation.enabled": "${env:ON}"}),
    "Use spec.executor.template": spark(conf={"spark.kubernetes.executor.podTemplateFile": "/t"}),
    "featureSteps]: runs code": spark(conf={"spark.kubernetes.driver.pod.featureSteps": "a.B"}),
    "must be direct": spark(conf={"spark.kubernetes.allocation.pods.allocator": "statefulset"}),
    "[spark.executor.memory]: has a key with '='": spark(conf={"spark.executor.memory=9g": ""}),
    "spec.executor.memory: must be a whole number with": spark(executor={"memory": "4Gi"}),
    "such as 512m or 4g, but is '1.5g'": spark(conf={"spark.driver.memory": "1.5g"}),
    "spec.driver.memoryOverhead": spark(driver={"memoryOverhead": "-1g"}),
    "spec.memoryOverheadFactor": spark(memoryOverheadFactor="NaN"),
    "spec.driver.coreRequest": spark(driver={"coreRequest": "-1"}),
    "[spark.executor.instances]": spark(conf={"spark.executor.instances": "many"}),
    "gpu.vendor]: must be set": spark(conf={"spark.executor.resource.gpu.amount": "1"}),
    "spec.executor.sidecars: must be a list": spark(executor={"sidecars": "log"}),
    "contradicts spec.nodeSelector[disk]": spark(
        conf={"spark.kubernetes.driver.node.selector.disk": "hdd"}, nodeSelector={"disk": "ssd"}
    ),
    f"spec.driver.labels[{LAUNCHED}]": spark(driver={"labels": {LAUNCHED: "false"}}),
    "metadata.labels[sparkoperator.k8s.io/app-name]": spark(
        labels={"sparkoperator.k8s.io/app-name": "other"}
    ),
}


@pytest.mark.parametrize(("words", "job"), REFUSED.items(), ids=REFUSED)
def test_what_cannot_be_counted_is_refused_and_does_not_start_past_the_webhook(words, job):
    cluster = SparkCluster()
    with pytest.raises(Refused) as refusal:
        cluster.create(job)
    assert words in str(refusal.value)
    job = cluster.create(job, webhooks=False)
    assert cluster.is_suspended(job) and not cluster.workloads()
    assert words in cluster.last_event(job)


def test_an_application_in_no_queue_is_left_alone():
    manifest = spark(queue=None, dynamicAllocation={"enabled": True}, sparkConfigMap="defaults")
    cluster = SparkCluster()
    assert cluster.create(manifest)["spec"] == manifest["spec"] and not cluster.warnings


def test_a_config_map_gets_a_warning():
    cluster = SparkCluster()
    assert cluster.is_admitted(cluster.create(spark(sparkConfigMap="defaults")))
    [warning] = cluster.warnings
    assert "spec.sparkConfigMap" in warning and "spec.sparkConf" in warning
