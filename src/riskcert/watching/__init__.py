"""A verdict that stays valid however often a growing stream of rows is looked at."""
