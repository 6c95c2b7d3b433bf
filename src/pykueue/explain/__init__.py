"""Why a job is not running, in words, written from the scheduler's own reasons."""

from pykueue.explain.answer import Answer, WhyVerdict
from pykueue.explain.capacity import free_capacity
from pykueue.explain.why import answer_why

__all__ = ["Answer", "WhyVerdict", "answer_why", "free_capacity"]
