"""Problems whose J is known only through its values and gradients.

These are the built-in landscapes, typed formulas, and a user's `loss` and `gradient`.
"""
