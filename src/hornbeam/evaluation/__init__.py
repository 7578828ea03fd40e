"""Model evaluation: metrics on labeled rows, generalization estimates, data checks and algorithm comparison."""
