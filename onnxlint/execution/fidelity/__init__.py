"""Whether a model computes what its reference does: at which inputs it does not, and from which node on."""
