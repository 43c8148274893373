"""What a stored project holds, read the way its users would."""

import mlflow
import pandas as pd
from upath import UPath

from cobra_model import Recommender
from feature_store.storage.arrow_tables import open_dataset
from support.project import Project, get_item_ids

HISTORY = ["00001", "00002"]


def read_contents(directory):
    """The keys are those of each fixture's `contents.json`."""
    project = Project(directory)
    [recommender_directory] = directory.glob("**/index/*/test")
    [logged_model] = directory.glob("**/MLmodel")
    row_counts = {}
    for delta_log in directory.glob("**/_delta_log"):
        table = open_dataset(UPath(delta_log.parent)).to_table()
        row_counts[str(delta_log.parent.relative_to(directory))] = len(table)
    status = project.run_json("status")
    recommender = Recommender.load(recommender_directory)
    pyfunc = mlflow.pyfunc.load_model(str(logged_model.parent))
    return {
        "rows": row_counts,
        "status": [status[key] for key in ("champion", "pinned_by", "days", "published_days")],
        "trend": project.run_json("trend")["days"][0]["ndcg_at_50"],
        "served": get_item_ids(project.run_json("recommend", "--user=u0", "-k3")),
        "folder": recommender.recommend([HISTORY], 3)["item_id"].to_pylist(),
        "mlflow": pyfunc.predict(pd.DataFrame({"history": [HISTORY]}), {"k": 3}).item_id.tolist(),
    }
