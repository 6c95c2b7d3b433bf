"""Quota for devices that pods get by dynamic resource allocation (DRA)."""
