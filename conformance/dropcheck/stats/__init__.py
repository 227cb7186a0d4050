"""Exact tests on samples of masks. docs/statistics.md gives the method."""
