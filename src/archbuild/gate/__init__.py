"""The checks that a wheel must pass before it is published."""
