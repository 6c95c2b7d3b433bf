from pykueue.api.records.packed import Packed
from tests.real_size import real_template


def test_a_template_knows_a_pod_spec_that_it_shares_with_a_job():
    job = Packed({"spec": {"a": real_template("a"), "b": real_template("b")}})
    template, specs = Packed(real_template("a")), job.value["spec"]
    assert template.has_pod_spec(specs["a"]["spec"], of=job)
    assert not template.has_pod_spec(specs["b"]["spec"], of=job)
    assert not template.has_pod_spec(specs["a"]["spec"] | {"containers": []}, of=job)
