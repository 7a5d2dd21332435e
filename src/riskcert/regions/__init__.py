"""Sets of candidate steps around the incumbent, and their covers."""

from riskcert.regions.shapes import Ball, Finite, Hull, Region

__all__ = ["Ball", "Finite", "Hull", "Region"]
