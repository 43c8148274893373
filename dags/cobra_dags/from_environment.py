"""Airflow's DAG file: the DAGs of each config in `COBRA_CONFIGS`, separated as in `PATH`."""

import os

from cobra_dags.factory import cobra_dags

for _config_path in os.environ.get("COBRA_CONFIGS", "").split(os.pathsep):
    if _config_path:
        globals().update(cobra_dags(_config_path))
