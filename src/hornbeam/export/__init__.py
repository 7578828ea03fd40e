"""Exporters that translate a tree for other inference engines, with one module per format."""
