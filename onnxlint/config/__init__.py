"""Settings from arguments, flags and files."""
