"""The rule API, the catalog of plugins, and the linter that ties all together."""
