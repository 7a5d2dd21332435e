"""Losses and other metrics."""
