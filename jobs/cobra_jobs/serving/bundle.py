"""What is served: the champion, with the histories and the catalogue that were last published."""

import datetime as dt
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import pyarrow as pa
from deltalake import DeltaTable

from cobra_jobs.config import Config
from cobra_jobs.errors import JobError
from cobra_jobs.registry.experiments import Arm, Experiment, find_running_experiment
from cobra_jobs.registry.promotion_log import ModelVersion, PromotionLog
from cobra_jobs.workspace.layout import Workspace
from cobra_jobs.workspace.model_inputs import ModelInputs
from cobra_jobs.workspace.outputs import Publication
from cobra_jobs.workspace.published_table import find_live_result
from cobra_jobs.workspace.records import list_erasures
from cobra_model.model import Model
from cobra_model.recommender import Recommender
from feature_store.schemas import ITEMS, TIMES, TYPES, USER
from feature_store.storage.arrow_tables import open_dataset


class UserHistory(NamedTuple):
    """A user's events, oldest first."""

    item_ids: list[str]
    times: list[int]  # seconds since 1970 on the log's local clock
    types: list[str | None]


@dataclass(frozen=True)
class ServingState:
    """What a server should have loaded. It reloads when this changes."""

    champion: Arm
    experiment: Experiment | None
    models: dict[int, ModelVersion]  # of the champion and each arm, by version
    publication: Publication
    erasure_count: int

    @classmethod
    def from_workspace(cls, workspace: Workspace) -> Self:
        """Read the current state.

        Args:
            workspace: The workspace.

        Returns:
            The state.

        Raises:
            JobError: If there is no champion, or nothing is published.
        """
        log = PromotionLog.from_workspace(workspace)
        champion = log.get_champion()
        if not champion:
            raise JobError(f"{workspace.root} has no champion yet. `cobra run` trains one.")
        live_result = find_live_result(workspace)
        if not live_result or not live_result.output.publication:
            raise JobError("Nothing is published yet. Run `cobra republish`.")
        versions = {champion.version}
        experiment = find_running_experiment(workspace)
        if experiment:
            arm_versions = {arm.version for arm in experiment.arms.values()}
            if arm_versions & log.get_revoked_versions():  # a rollback suspends the experiment
                experiment = None
            else:
                versions |= arm_versions
        return cls(
            champion=Arm(version=champion.version),
            experiment=experiment,
            models={version: log.versions[version] for version in versions},
            publication=live_result.output.publication,
            erasure_count=len(list_erasures(workspace)),
        )


def get_table_versions(workspace: Workspace) -> list[int | None]:
    """Read the Delta versions behind `ServingState`, which is much cheaper than the state.

    Args:
        workspace: The workspace.

    Returns:
        A value that changes whenever the state may have.
    """
    journals = [workspace.promotions, workspace.experiments, workspace.erasures]
    uris = [str(workspace.recommendations), *(str(journal.path) for journal in journals)]
    return [DeltaTable(uri).version() if DeltaTable.is_deltatable(uri) else None for uri in uris]


class ModelBundle:
    """The recommenders and histories of one state. It is immutable, so no response mixes two.

    Args:
        config: The project's config.
        state: What to load.
    """

    def __init__(self, config: Config, state: ServingState) -> None:
        self.config = config
        self.state = state
        self.day = state.publication.day
        self._root = Workspace(config.workspace).root
        self._data_directory = self._root / state.publication.data_directory
        self.recommenders = {version: self._load_recommender(version) for version in state.models}

    @classmethod
    def from_config(cls, config: Config) -> Self:
        """Load what is live now.

        Args:
            config: The project's config.

        Returns:
            The bundle.
        """
        return cls(config, ServingState.from_workspace(Workspace(config.workspace)))

    @property
    def champion(self) -> Recommender:
        """The champion's recommender."""
        return self.recommenders[self.state.champion.version]

    @cached_property
    def histories(self) -> pa.Table:
        """The stored history of every user."""
        return open_dataset(self._data_directory / "latest" / "histories").to_table()

    @cached_property
    def _row_indices(self) -> dict[str, int]:
        return {user_id: index for index, user_id in enumerate(self.histories[USER].to_pylist())}

    def get_history(self, user_id: str | None) -> UserHistory:
        """Look up a user's stored events.

        Args:
            user_id: A normalized id, or `None`.

        Returns:
            New lists, which are empty for an unknown user.
        """
        if user_id not in self._row_indices:
            return UserHistory([], [], [])
        index = self._row_indices[user_id]
        item_ids = self.histories[ITEMS][index].as_py()
        types: list[str | None] = [None] * len(item_ids)
        if TYPES in self.histories.column_names:
            types = self.histories[TYPES][index].as_py()
        return UserHistory(item_ids, self.histories[TIMES][index].as_py(), types)

    def warm_up_models(self) -> None:
        """Load everything that is lazy, and verify that each model answers."""
        history = self.get_history(next(iter(self._row_indices), None))
        for recommender in self.recommenders.values():
            recommender.recommend([history.item_ids])

    def _load_recommender(self, version: int) -> Recommender:
        publication = self.state.publication
        if version == publication.model_version:
            directory = self._root / publication.recommender_directory / "serve"
            return Recommender.load(directory, self.config.recommend.seen)
        # Any other version gets the same catalogue and trends, so that the arms are comparable.
        date = dt.date.fromisoformat(self.day) if self.config.is_daily else None
        stored = self.state.models[version]
        inputs = ModelInputs.for_serving(self.config, self._data_directory, date)
        model = Model.load(self._root / stored.model_directory)
        return inputs.build_recommender(model, stored.baseline)
