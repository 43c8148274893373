"""What is shown to people: the HTML report, summaries, status, comparisons, A/B results."""
