"""Training: from event sequences to a `Model`."""
