"""Facts about GPUs, toolkits and torch, and the target that a build is for."""
