"""What is true of a problem whatever the method: its optimum, its curvature and the theory."""
