"""Classifiers that score an observation, and the folds that they are held out in."""
