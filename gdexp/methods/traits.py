"""What a verdict needs to know about a method. `descent/probing.py` measures it for a plug-in."""

from typing import NamedTuple


class Traits(NamedTuple):
    """A method declares those that hold for it. g is the gradient that it is given."""

    # Its step is θ − η·g and nothing more, so the theory of gradient descent applies.
    is_gradient_step: bool = False
    # Under a constant gradient g, its step tends to η·g / (1 − β), with β = 0 without momentum.
    has_effective_rate: bool = False
    # It divides g by its size, so that each parameter moves by about η whatever the slope.
    is_adaptive: bool = False
    # Its steps die down only if η does, as they do under sampling noise.
    needs_decay: bool = False
    # It samples rows, but its noise vanishes at the optimum.
    is_variance_reduced: bool = False
    # It reports the mean of its iterates.
    averages: bool = False
    # It ends each step with the penalty's proximal step, so it can take l1 and bounds.
    is_proximal: bool = False
    # It speeds up as it learns the curvature.
    is_superlinear: bool = False
    # It solves with the whole Hessian, so no other method makes better use of the curvature.
    uses_hessian: bool = False
    # Its momentum grows towards 1, so its gap ripples even at a safe η. It has a key `restart`.
    is_accelerated: bool = False
    # A sampled step costs no more than its rows' stored entries.
    has_sparse_steps: bool = False
