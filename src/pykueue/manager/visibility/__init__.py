"""The aggregated API that says where waiting Workloads stand."""

from pykueue.manager.visibility.server import visibility_application

__all__ = ["visibility_application"]
