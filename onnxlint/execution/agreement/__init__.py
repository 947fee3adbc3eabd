"""Holds a run on a provider against the same run on the CPU."""
