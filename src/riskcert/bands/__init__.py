"""Confidence bands on the change in risk over a region of steps."""
