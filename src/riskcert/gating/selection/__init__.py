"""Gating on a few labelled rows of a large pool: how they are drawn, and what they prove."""
