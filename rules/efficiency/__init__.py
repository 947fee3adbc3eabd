"""Work and bytes that a model could do without."""
