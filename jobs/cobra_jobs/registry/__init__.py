"""Model versions and the champion: decided in a Delta table, and mirrored in MLflow."""
