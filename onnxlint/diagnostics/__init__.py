"""Findings and reports: what they hold, where they point, and their plain text."""
