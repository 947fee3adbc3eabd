"""Element types that do not fit their operator."""
