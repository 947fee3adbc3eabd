"""One solver, and the questions about values that it answers for everyone."""
