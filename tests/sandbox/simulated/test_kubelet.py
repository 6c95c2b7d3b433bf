import pytest

from pykueue.sandbox.simulated.kubelet import Script, is_ready, pod_status, read_script

SCRIPTS = {
    "none": ({"other/note": "x"}, Script()),
    "a run": ({"sim/run-seconds": "1.5", "sim/exit-code": "255"}, Script(1.5, exit_code=255)),
    "ends at once": ({"sim/run-seconds": "0"}, Script(run_seconds=0)),
    "unready": ({"sim/ready": "false"}, Script(ready=False)),
    "a slow stop": (
        {"sim/stop-seconds": "30", "sim/sigterm-exit-code": "143"},
        Script(stop_seconds=30, sigterm_exit_code=143),
    ),
}


@pytest.mark.parametrize(("annotations", "script"), SCRIPTS.values(), ids=SCRIPTS)
def test_scripts(annotations, script):
    assert read_script(annotations) == (script, [])


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("sim/run-seconds", "10s"),
        ("sim/run-seconds", "nan"),
        ("sim/run-seconds", "9" * 400),
        ("sim/stop-seconds", "-1"),
        ("sim/exit-code", "256"),
        ("sim/ready", "no"),
        ("sim/run-second", "1"),
    ],
)
def test_a_faulty_annotation_is_named_and_the_rest_obeyed(name, value):
    script, [fault] = read_script({name: value, "sim/sigterm-exit-code": "1"})
    assert script == Script(sigterm_exit_code=1)
    assert fault.startswith(name)


@pytest.mark.parametrize(
    ("fields", "phase", "ready"),
    [
        ({"ready": True}, "Running", True),
        ({"ready": False}, "Running", False),
        ({"exit_code": 0}, "Succeeded", False),
        ({"exit_code": 137}, "Failed", False),
    ],
)
def test_a_status_keeps_the_conditions_of_others(fields, phase, ready):
    scheduled = {"type": "PodScheduled", "status": "True"}
    pod = {
        "spec": {"containers": [{"name": "main", "image": "sleep:1"}]},
        "status": {"conditions": [scheduled, {"type": "Ready", "status": str(not ready)}]},
    }
    status = pod_status(pod, **fields)
    assert (status["phase"], is_ready({"status": status})) == (phase, ready)
    assert scheduled in status["conditions"]
