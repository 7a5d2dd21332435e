"""Which update to release, if any."""
