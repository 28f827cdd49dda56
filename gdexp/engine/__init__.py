"""What every run stands on. It knows arrays, and no particular method or loss.

Read the files in this order:

design.py     `Design`: the features, the target and the weights, with `coordinates.py` for θ.
problem.py    `Problem`: J on a design, with what is known of its optimum.
models.py     `Model`: computing J and ∇J, from `loss.py`, `penalties.py` and `weights.py`.
objective.py  `Objective`: a method's access to a model, with batches from `sampler.py`.
loop.py       Taking a method's steps, and the snapshots of θ that `snapshots.py` asks for.
monitor.py    Working out their gaps and `milestones.py`, and deciding when to stop.
lockstep.py   Taking several runs through a large table together: full batches by `passes.py` and
              `tiles.py`, and sampled steps by `stepping.py` and `packing.py`.

The other files serve speed and safety, and can be skipped at first.

A *score* is θᵀx for one row, and a *slope* is the derivative of the row's loss in it. A loss has
one score for each of its *outputs*, which is more than one only for a softmax. θ then has a block
of parameters for each output.
"""
