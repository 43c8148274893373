"""From candidates to top-K lists: reranking, postprocessing and request options."""
