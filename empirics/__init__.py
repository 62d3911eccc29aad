"""Trained models against the theory."""
