"""Algorithms' own local steps. They import Lightning, so each is loaded when a run first needs it."""
