"""The stages, and how a run plans, reuses and commits them."""
