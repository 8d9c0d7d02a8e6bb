"""The places where a build can run."""
