"""The rows of `pykueue jobs` beside the answers of `why`, as plain data for the checks."""

from pykueue.core.slices import replaced_by
from pykueue.explain.answer import Question
from pykueue.explain.job_list import JobList
from pykueue.explain.why import answer_for_record, workloads_of


def listed_jobs(engine, now):
    """Return each row, with the full answer of `why` and the UIDs of the row's Workloads."""
    sources, kinds = engine.explain_sources, {kind.name: kind for kind in engine.kinds}
    listed = []
    for row in JobList(sources).read_all(now):
        kind, question = kinds[row["kind"]], Question(sources, now, row["namespace"], bool)
        record = sources.view.get(kind, (row["namespace"], row["name"]))
        workloads = workloads_of(kind, record, question)
        replacements = filter(None, [replaced_by(each, sources.view) for each in workloads])
        uids = [each.meta.uid for each in (*workloads, *replacements)]
        listed.append((row, answer_for_record(kind, record, question).to_obj(), uids))
    return listed
