"""The drafts that are tried for one Workload, until one places all its pod sets.

Most Workloads get one. Where volumes, ports or affinity let an earlier pod set take the only nodes
that a later one may use, other orders are tried too.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, TypeAlias

from pykueue.api.objects import EMPTY
from pykueue.api.topology_assignment import Placement
from pykueue.scheduling.topology.ask import Unplaceable
from pykueue.scheduling.topology.company import Company
from pykueue.scheduling.topology.draft import Confinement, Draft, NoRoom
from pykueue.scheduling.topology.misfit import Misfit
from pykueue.scheduling.topology.part import Part
from pykueue.scheduling.topology.profiles import has_rules
from pykueue.scheduling.topology.together import Together
from pykueue.scheduling.trial import Trial

Groups: TypeAlias = Sequence[Sequence[Part]]
Outcome: TypeAlias = dict[str, Placement] | Misfit


class Arranger(NamedTuple):
    groups: Groups
    company: Company
    new_draft: Callable[[Trial, bool, Confinement], Draft]
    fills_gaps: bool
    explained: bool  # a Misfit is to have its figures

    def arrange(self) -> Outcome:
        unconfined, parts = self._attempt(EMPTY), [part for each in self.groups for part in each]
        seeker = next((part for part in parts if part.profile.seeks), None)
        if seeker is None or isinstance(unconfined, Misfit):
            return unconfined
        together = Together(parts, self.company)
        if not together.keys:
            return unconfined
        with Trial() as trial:
            draft = self.new_draft(trial, self.fills_gaps, EMPTY)
            confinements = list(together.confinements(draft))
        for confinement in confinements:
            if not isinstance(outcome := self._attempt(confinement), Misfit):
                return outcome
        problem = (
            f"its podAffinity keeps its pods in one {' and one '.join(together.keys)}, "
            "and none has room for them all"
        )
        return misfit_of(seeker, problem, for_want_of_room=True)

    def _attempt(self, confinement: Confinement) -> Outcome:
        misfits: list[Misfit] = []
        for groups, fills_gaps in self._orders(misfits):
            with Trial() as trial:
                outcome = self._run(self.new_draft(trial, fills_gaps, confinement), groups)
            if not isinstance(outcome, Misfit):
                return outcome
            misfits.append(outcome)
        return misfits[0]

    def _orders(self, misfits: Sequence[Misfit]) -> Iterator[tuple[Groups, bool]]:
        """Their own, then with the set that last failed in front, then packed on few nodes."""
        groups = self.groups
        yield groups, self.fills_gaps
        profiles = (part.profile for group in groups for part in group)
        if len(groups) < 2 or not any(p.claims or has_rules(p.pod_set) for p in profiles):
            return
        for _ in groups[1:]:
            failed = misfits[-1].pod_set
            groups = sorted(groups, key=lambda group: all(part.name != failed for part in group))
            yield groups, self.fills_gaps
        if self.fills_gaps:
            yield groups, False
            yield groups[::-1], False

    def _run(self, draft: Draft, groups: Groups) -> Outcome:
        placements: dict[str, Placement] = {}
        for group in groups:
            try:
                placements |= draft.place(group)
            except Unplaceable as problem:
                return misfit_of(group[0], str(problem), problem.for_want_of_room)
            except NoRoom as lack:
                return lack.misfit(self.company) if self.explained else misfit_of(lack.part)
        return placements


def misfit_of(part: Part, problem: str | None = None, for_want_of_room: bool = False) -> Misfit:
    flavor = part.tree.flavor
    topology = (flavor.topology or "") if for_want_of_room else ""
    return Misfit(part.name, flavor.meta.name, problem, topology)
