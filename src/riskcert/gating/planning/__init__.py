"""How many rows a gate needs, forecast from a pilot sample."""
