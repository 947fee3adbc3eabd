"""All that edits a model."""
