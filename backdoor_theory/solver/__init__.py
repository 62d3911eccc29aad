"""Finds the root of `backdoor_theory.theorem`, one point at a time."""
