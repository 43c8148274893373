"""Data validation with Great Expectations: built-in rules, and the user's own expectations."""
