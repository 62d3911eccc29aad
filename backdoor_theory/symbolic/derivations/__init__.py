"""The derivations. Each is a cached function that starts from the results of the one before it.

Only the model, the squared loss, the equations of Theorem 1 and the definitions of abbreviations are typed in. A
derivation takes the β of poison with the mean αv + βμ, as a number or a symbol. The explanations of its steps, and the
steps that study signs and shapes, are for the paper's attack alone.
"""
