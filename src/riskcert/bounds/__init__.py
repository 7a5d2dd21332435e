"""Confidence bounds on the mean of one bounded variable."""
