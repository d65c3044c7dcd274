"""The default method: Dawid-Skene, pooled with a vote as far as its labels are not independent."""

from blindspot_pp.aggregation.methods.auto.method import Auto

__all__ = ["Auto"]
