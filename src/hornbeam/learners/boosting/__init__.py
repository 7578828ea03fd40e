"""Gradient boosting (Friedman, 2001), with second-order gains (Chen and Guestrin, 2016)."""
