"""Checks on the numbers that set up a domain or a learner."""

from numbers import Integral, Real


def require_whole(name: str, value: object, least: int, most: int = 10**9) -> None:
    if not isinstance(value, Integral) or isinstance(value, bool):
        raise TypeError(f"{name} is {value!r}; give a whole number")
    if not least <= int(value) <= most:
        raise ValueError(f"{name} is {value}; give a whole number from {least} to {most:,}")


def require_within(name: str, value: object, low: float, high: float) -> None:
    if not isinstance(value, Real):
        raise TypeError(f"{name} is {value!r}; give a number")
    if not low <= float(value) <= high:
        raise ValueError(f"{name} is {value}; give a number from {low:g} to {high:g}")
