"""Why a job is not running, in words, written from the scheduler's own reasons."""

from pykueue.engine.explaining.capacity import free_capacity
from pykueue.engine.explaining.subjects import explain
from pykueue.engine.explaining.why import Verdict, Why

__all__ = ["Verdict", "Why", "explain", "free_capacity"]
