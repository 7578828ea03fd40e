"""Manual editing of a fitted tree, and refitting its nodes on other rows."""
