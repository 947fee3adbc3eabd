"""The parts of a Hugging Face or Optimum folder that do not fit each other."""
