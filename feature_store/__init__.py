"""Reads, validates and transforms event logs and catalogues into tables for training."""
