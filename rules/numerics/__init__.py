"""Values that turn into NaN, infinity or nothing."""
