"""The cases. Each returns its figures, and checks that the manager's answer was right."""

from e2e.bench.cases import admitting, backlogs, full_cohort, memory

CASES = admitting.CASES | backlogs.CASES | full_cohort.CASES | memory.CASES
