"""What users ask for, a file each, and the worker that computes for them."""
