"""The four pruning methods. Each accepts a tree from any learner."""
