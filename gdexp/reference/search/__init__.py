"""The searches for the optimum of a linear model whose loss has no closed form.

risk.py                 J, its gradient and its Hessian's products, with `shares.py`.
state.py                What both searches keep: a start, a scale for J and the damping.
newton.py               The search for a smooth J.
active_set.py           The search under l1 or bounds.
conjugate_gradients.py  Solving for Newton's step, with `preconditioner.py`.
separation.py           Finding that J has no minimum.
"""
