"""The paper's classifier: aggregated labels, a random forest, and a threshold set by the prior."""
