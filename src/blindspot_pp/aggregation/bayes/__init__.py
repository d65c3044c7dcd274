"""Bayesian Dawid-Skene: the model, its two samplers, and what can be read from the draws."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
