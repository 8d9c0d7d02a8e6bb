"""Code that the test folders share."""
