"""The default method: Dawid-Skene that measures how far its labels are from independent."""

from blindspot_pp.aggregation.methods.auto.method import Auto

__all__ = ["Auto"]
