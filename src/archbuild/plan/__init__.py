"""Pure planning: no network, no subprocess, no torch import."""
