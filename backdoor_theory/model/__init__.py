"""What is trained on: the geometry of the data, and the mixture of clean and poisoned rows."""
