"""Limits that a team sets for itself. They are off until they are given options."""
