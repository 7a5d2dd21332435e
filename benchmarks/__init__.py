"""Rows needed, miss rates and times, beside the peers. Run `python -m benchmarks --help`."""
