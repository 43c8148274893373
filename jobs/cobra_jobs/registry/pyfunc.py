"""The script that MLflow stores with each version, in place of a pickle."""

import json
from typing import Any

import pandas as pd
from mlflow.models import set_model
from mlflow.pyfunc.model import PythonModel, PythonModelContext

from cobra_model.recommender import Recommender


class CobraModel(PythonModel):
    """A `Recommender` behind MLflow's pyfunc interface."""

    def load_context(self, context: PythonModelContext) -> None:
        """Load the recommender.

        Args:
            context: Has the artifact `recommender`.
        """
        self.recommender = Recommender.load(context.artifacts["recommender"])

    def predict(
        self,
        context: PythonModelContext,
        model_input: pd.DataFrame,
        params: dict[str, Any] | None = None,
    ) -> pd.DataFrame:
        """Recommend items for each row.

        Args:
            context: Unused.
            model_input: The column `history` of item ids, and optionally `times` and `types`.
            params: `k`, and `options` as a JSON object in a string.

        Returns:
            The recommendations, whose `user_id` is the index of the input row.
        """
        params = params or {}
        times = list(model_input["times"]) if "times" in model_input else None
        types = list(model_input["types"]) if "types" in model_input else None
        histories = self.recommender.as_table(list(model_input["history"]), times, types)
        options = {"k": params.get("k", 10)} | json.loads(params.get("options", "{}"))
        return self.recommender.recommend(histories, **options).to_pandas()


set_model(CobraModel())
