"""The audit of a classifier: theory searches the attacks, and training confirms them."""
