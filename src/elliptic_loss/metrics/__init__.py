"""Scores by group, and their intervals."""
