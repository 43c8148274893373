"""Transformations of Spark DataFrames. None of them reads or writes a table."""
