"""Certified steps in the coefficients of a linear model."""
