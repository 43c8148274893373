"""Metrics, baselines, and the analyses that a report shows."""
