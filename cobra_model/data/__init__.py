"""Item ids, catalogues, histories and event counts as arrays."""
