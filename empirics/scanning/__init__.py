"""Looks for a backdoor that is already in the training data."""
