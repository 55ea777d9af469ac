"""Dividing queries into topics, groups, folds and held-out splits, without reading a label."""
