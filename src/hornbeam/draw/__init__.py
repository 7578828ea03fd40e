"""Pictures of a tree, charts, and the web page."""
