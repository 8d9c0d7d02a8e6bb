"""Parses arguments and prints results; the only code that prints."""
