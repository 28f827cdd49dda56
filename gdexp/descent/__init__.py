"""Setting a method up on a problem, and running it. It passes no judgement."""
