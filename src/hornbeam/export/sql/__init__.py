"""Export to a SQL query in which each output row depends only on its input row."""
