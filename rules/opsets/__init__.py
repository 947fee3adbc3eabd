"""Versions and operators that the runtime does not accept."""
