"""The experiment of Song's paper."""
