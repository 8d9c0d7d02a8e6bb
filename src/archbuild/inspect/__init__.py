"""Reads GPU code out of files, without CUDA and without running them."""
