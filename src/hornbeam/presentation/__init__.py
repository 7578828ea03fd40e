"""What the views share: the summary of a node, descriptions of a model, and printable tables."""
