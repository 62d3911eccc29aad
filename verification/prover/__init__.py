"""The search for proofs and counterexamples. Nothing here is trusted: `verification.checker` judges what it finds."""
