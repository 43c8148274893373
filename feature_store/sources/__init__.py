"""Reads the user's source files into the raw events table and the catalogue table."""
