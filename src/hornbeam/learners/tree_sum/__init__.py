"""The sum of small trees: its growth, the joint fit of its values, and the choice of its size."""
