"""The loop, the monitor, matrices and compiling. It knows arrays, and no method or objective."""
