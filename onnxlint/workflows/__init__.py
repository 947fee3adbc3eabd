"""What calls the linter: baseline, diff, fix and reduce."""
