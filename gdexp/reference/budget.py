"""How much work a search for the optimum may do.

Work is counted in rough operations and never in seconds, so that a search ends at the same step
on every machine.
"""

_LEAST_OPERATIONS = 5e9  # Two or three seconds, which any job can spare.
_PASSES = 2000  # over the table. An ordinary search takes 20 to 500.
_CALL = 20_000  # What the interpreter adds to each piece of work.
MOST_EFFORT = 10  # times the usual budget, which is about a minute for a small table
BLAS_SPEEDUP = 15  # Dense factorizations do about this many operations in the time of one.


class Budget:
    def __init__(self, pass_cost: float, effort: float = 1.0) -> None:
        """`effort` multiplies the usual allowance."""
        self.effort = effort
        self.total = effort * (_LEAST_OPERATIONS + _PASSES * pass_cost)
        self.left = self.total

    def spend(self, operations: float) -> None:
        self.left -= operations + _CALL

    def affords(self, operations: float) -> bool:
        """Whether a piece of work that has to be done again and again is cheap enough."""
        return operations < self.total / 100

    def should_grow_to(self, operations: float) -> bool:
        """Whether a search that is worth so much work should be repeated with `MOST_EFFORT`."""
        return operations > self.total and self.effort < MOST_EFFORT

    @property
    def is_spent(self) -> bool:
        return self.left <= 0
