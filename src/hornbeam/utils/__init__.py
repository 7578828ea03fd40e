"""Utilities that are independent of trees: compilation, threads, files, progress and limits."""
