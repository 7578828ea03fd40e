"""Explanations of a tree: text, rules, decision paths and split tables."""
