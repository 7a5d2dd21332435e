"""Gate a list of models, or their blends, on a holdout of predictions."""
