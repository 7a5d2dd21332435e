"""The certificates of "On Local Population-Risk Certificates" (M. Song, arXiv:2606.19147)."""
