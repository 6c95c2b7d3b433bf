"""Benchmarks of the engine alone, with no API server: `python -m tests.benchmarks`."""
