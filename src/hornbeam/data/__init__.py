"""Conversion of data frames, arrays and files to a schema and a numeric matrix."""
