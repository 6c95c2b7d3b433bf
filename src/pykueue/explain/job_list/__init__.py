"""The rows of `pykueue jobs`, which are also the lines of `why` without a name.

There is a row for each object that a person has submitted (`subjects.py`). Its state is the answer
that `why` gives for that object, less the details (`rows.py`), so the two cannot disagree.

A list can have 100,000 jobs, and admissions wait while the engine answers a question. So a
`JobList` is read in *parts* of a few hundred jobs, and the engine goes on in between:

    jobs = JobList(sources, namespace)     # one call of the engine
    while not jobs.is_read:
        rows += jobs.read_part(now)        # one call each

The first call notes which objects there are, and takes the figures that compare jobs with each
other: the positions, and who borrows. So no two jobs get the same position. Each part then reads
the present state of its jobs, and answers for equal ones once (`equal_answers.py`).
"""

from collections.abc import Callable, Iterator
from typing import Any, cast

from pykueue.api.objects import Obj
from pykueue.explain.answer import Question, WhyVerdict
from pykueue.explain.job_list.equal_answers import EqualAnswers
from pykueue.explain.job_list.rows import Comparisons, job_row
from pykueue.explain.job_list.subjects import Subjects
from pykueue.explain.sources import ExplainSources, SchedulerReader
from pykueue.scheduling.reasons import Explanation

OBJECTS_IN_A_PART = 200
EVALUATIONS_IN_A_PART = 20


class JobList:
    """The jobs of a namespace, or of all if that is empty, whose labels match a selector.

    `may_name` says whether a reason may name the jobs of another namespace.
    """

    def __init__(
        self,
        sources: ExplainSources,
        namespace: str = "",
        selector: Obj | None = None,
        *,
        with_finished: bool = False,
        may_name: Callable[[str], bool] = lambda _: True,
    ) -> None:
        self._sources, self._with_finished, self._may_name = sources, with_finished, may_name
        subjects = Subjects(sources, namespace, selector, with_finished)
        self._comparisons = Comparisons(sources, subjects.workloads)
        self._subjects = iter(subjects)
        self.is_read = False

    def read_part(self, now: float) -> list[Obj]:
        """Return the next rows. A part can be empty without being the last."""
        explanations, rows = self._sources.scheduler.equal_explanations(), []
        scheduler = _WithExplain(self._sources.scheduler, explanations.explain)
        sources = self._sources._replace(scheduler=cast(SchedulerReader, scheduler))
        answers = EqualAnswers(sources)
        for count, subject in enumerate(self._subjects, 1):
            if subject:
                question = Question(sources, now, subject.record.meta.namespace, self._may_name)
                row = job_row(subject, answers, self._comparisons, question)
                if self._with_finished or row["verdict"] != WhyVerdict.FINISHED:
                    rows.append(row)
            if count >= OBJECTS_IN_A_PART or explanations.evaluations >= EVALUATIONS_IN_A_PART:
                return rows
        self.is_read = True
        return rows

    def read_all(self, now: float) -> Iterator[Obj]:
        """Yield every row, for a caller whose engine has nothing else to do."""
        while not self.is_read:
            yield from self.read_part(now)


class _WithExplain:
    """The scheduler, with another `explain`."""

    def __init__(
        self, scheduler: SchedulerReader, explain: Callable[[str], Explanation | None]
    ) -> None:
        self._scheduler, self.explain = scheduler, explain

    def __getattr__(self, name: str) -> Any:
        return getattr(self._scheduler, name)
