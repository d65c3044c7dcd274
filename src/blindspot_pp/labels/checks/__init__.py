"""Checks on what a table holds, which frames and files go through alike."""
