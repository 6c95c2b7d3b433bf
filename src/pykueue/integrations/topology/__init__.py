"""Topology requests in pod templates, and the release of pods to their domains."""
