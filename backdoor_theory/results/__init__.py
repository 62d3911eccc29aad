"""The public questions and their answers: `solve`, `Solution`, peaks, inverse questions and limits."""
