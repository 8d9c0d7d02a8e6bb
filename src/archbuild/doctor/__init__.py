"""Why GPU code fails, and the cheapest fix: from an environment, or from a pasted report."""
