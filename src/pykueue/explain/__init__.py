"""Answers for people: why a job waits (`why`), what runs (`jobs`) and who uses quota (`top`).

A condition's message is short, may be out of date, and is worded for the programs that match on it.
So the reason for a wait is not parsed out of messages. It is worked out when the question is asked,
from the stored objects and from the scheduler's own evaluation, which arrives as data. The package
reads those through `ExplainSources` (`sources.py`), and changes neither. A standby replica can
therefore answer too, and so can an engine that was fed from a snapshot.

An `Answer` has a verdict such as WAITING, a headline with the main cause, and lines of detail.
`answer_why` puts it together in four steps:

1. `why.py` finds the Workloads of the object that was named. If there is none, it says why not. If
   there are several, `several_workloads.py` sums them up, and picks one that needs attention.
2. `workload_state.py` goes by the state of that Workload: to `history.py` if it has finished, to
   `stopped.py` if it is paused or deactivated, and to `admitted/` if it has quota.
3. If it is queued, `waiting/pending.py` takes the scheduler's obstacles (reasons not to reserve
   quota), and turns the main one into the verdict and the headline.
4. `waiting/suggestions.py` adds who is in the way, the position, any start time and the remedies.
   For a Workload with a reservation, `waiting/reserved.py` gives the headline and the time.

For example, a Job asks for 2 pods of 1 CPU each in a ClusterQueue that has 4 CPUs, of which another
Job uses 3. The scheduler reports one obstacle, with the cause QUOTA, 2 CPUs requested and 1
available. Step 3 makes the first line of it, and step 4 the others:

  WAITING: needs 2 x 1 cpu of flavor default, and its queue has only 1 free: ClusterQueue main
  has 4 in all (nominalQuota).
    In the way: job/first, 3 cpu.
    Position 1 of 1 in ClusterQueue main. No later job has overtaken it yet.
    It would start now with 1 of its 2 pods. You can allow that with the annotation ...
    It would start now with more quota. An admin can raise the nominalQuota of ...

Namespaces share quota, so what is in the way may belong to someone else. Every name of another job
goes through `Question.job_name`, which hides those that the asker may not see.

An elastic job has one answer for all its slices (`slices.py`). It is that of the current slice, to
which `admitted/resizing.py` adds any growth that waits, by steps 3 and 4.

`top/` gives the rows of `top`, and `job_list/` those of `jobs`. `job_events.py` and
`reservation_events.py` are reconcilers that post events, for those who use `kubectl describe`.
`refused_writes.py` amends an answer when the API server refuses the manager's writes.
"""

from pykueue.explain.answer import Answer, WhyVerdict
from pykueue.explain.why import answer_why

__all__ = ["Answer", "WhyVerdict", "answer_why"]
