"""Whole-process benchmarks: `make bench`, or `python -m benchmarks PART...`."""
