"""Check that, at rest, `pykueue jobs` lists all the work, and says of each job what `why` does."""

from pykueue.api.kinds import WORKLOAD
from pykueue.explain import answer_why
from pykueue.explain.answer import Question
from pykueue.explain.job_list import JobList
from pykueue.explain.why import workloads_of
from tests.simulator.promises.violation import Violation

SHARED_KEYS = "verdict", "headline", "since", "position", "startsBy", "workload", "clusterQueue"


def check_job_list(engine, now):
    sources, kinds = engine.explain_sources, {kind.name: kind for kind in engine.kinds}
    listed = set()
    for row in JobList(sources).read_all(now):
        kind, key = kinds[row["kind"]], (row["namespace"], row["name"])
        answer = answer_why(sources, kind, key, now, lambda _: True).to_obj()
        # Of work that runs in part, `why` names the Workload that waits.
        for name in SHARED_KEYS[:-2] if "waitingPart" in row else SHARED_KEYS:
            if row.get(name) != answer.get(name):
                said = f"jobs gives {row.get(name)!r} and why {answer.get(name)!r}"
                raise Violation(8, f"as the {name} of {row['object']}, {said}")
        question = Question(sources, now, row["namespace"], lambda _: True)
        record = sources.view.get(kind, key)
        listed.update(each.meta.uid for each in workloads_of(kind, record, question))
    for workload in sources.view.all(WORKLOAD):
        if (workload.is_queued or workload.may_run_pods) and workload.meta.uid not in listed:
            raise Violation(8, f"jobs has no line for the Workload {workload.meta.name}")
