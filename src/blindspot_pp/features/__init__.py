"""Tables of features as people keep them, turned into numbers for a model."""
