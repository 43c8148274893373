"""Airflow DAGs that schedule the `cobra` command. The pipeline's logic is in `cobra_jobs`.

Attributes:
    FOLDER: This package's directory, for use as Airflow's `dags_folder`.
"""

from pathlib import Path

FOLDER = Path(__file__).parent
