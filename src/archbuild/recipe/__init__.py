"""Recipes as written, and as they apply to one target."""
