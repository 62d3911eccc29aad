"""The claims. The paper's formulas are transcribed here and nowhere else, each beside the step that checks it."""
