"""Tree builders that call the engine's steps: depth-first, best-first and level by level."""
