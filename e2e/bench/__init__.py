"""Benchmarks that treat the manager as a black box, each on a fresh control plane."""
