"""How rows are held out: a holdout, or random, grouped or time-ordered folds."""
