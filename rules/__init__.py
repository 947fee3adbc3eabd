"""The built-in rules: one file for each rule, in a folder for each category."""
