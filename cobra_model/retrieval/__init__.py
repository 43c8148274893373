"""Candidate generation: the COBRA cascade, and the generators that only count events."""
