"""Reads what ships around a model. These files are parsed, and never executed."""
