"""Scripts that run inside a runner, on the target's Python, with the standard library alone."""
