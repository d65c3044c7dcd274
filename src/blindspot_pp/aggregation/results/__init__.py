"""Answers in the ids and classes of the user, and what can be done with them."""
