"""Spark sessions, and Delta tables that are accessed through Spark or through Arrow."""
