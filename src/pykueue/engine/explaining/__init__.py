"""Why a job is not running, in words, written from the scheduler's own reasons."""

from pykueue.engine.explaining.capacity import free_capacity
from pykueue.engine.explaining.subjects import answer_why
from pykueue.engine.explaining.why import Answer, WhyVerdict

__all__ = ["Answer", "WhyVerdict", "answer_why", "free_capacity"]
