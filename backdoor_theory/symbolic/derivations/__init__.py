"""The derivations. Each is a cached function that starts from the results of the one before it.

Only the model, the squared loss, the equations of Theorem 1 and the definitions of abbreviations are typed in.
"""
