"""Reads facts out of a pasted report, each with the line that it came from."""
