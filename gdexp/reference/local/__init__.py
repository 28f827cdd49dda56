"""The local analysis of a J that is known only through its values and gradients.

`examine` tells what kind of point a run has ended at, and `follow_descent` where J leads from a
point. For a smooth J, each file builds on the one before: `surface`, `probes`, `surroundings`,
`analysis`. For a J with a proximal penalty, `nonsmooth` builds on `proximal`.
"""

from gdexp.reference.local.analysis import examine, follow_descent
from gdexp.reference.local.findings import DescentEnd, LocalAnalysis, PointKind

__all__ = ["DescentEnd", "LocalAnalysis", "PointKind", "examine", "follow_descent"]
