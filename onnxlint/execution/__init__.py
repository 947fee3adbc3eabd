"""Runs models in a child process."""
