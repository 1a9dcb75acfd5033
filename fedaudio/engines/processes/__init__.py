"""The CPU engine: a worker for each core, with layers rewritten in numba."""
