"""What every run stands on. It knows arrays, and no particular method or loss.

A `Design` holds the data. A `Problem` is an objective on it, with what is known of its optimum, and
makes a `Model` that computes J and ∇J. An `Objective` hands that model to a method and counts the
work. `loop` takes the method's steps, and `monitor` scores them and decides when to stop.
"""
