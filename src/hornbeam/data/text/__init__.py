"""Parsing of text as numbers, dates and levels, in a known format."""
