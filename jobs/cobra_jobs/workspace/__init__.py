"""What a project stores: paths, the ledger, typed stage outputs and the published table."""
