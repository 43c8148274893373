"""Training under `torchrun`, which runs this file as its script."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import cobra_model
from cobra_model.training import distributed
from support import synthetic_data
from support.synthetic_data import ITEM_COUNT, format_item_id, format_title


@pytest.mark.parametrize(
    ("local_world_size", "gpu_count", "expected"),
    [(2, 0, "gloo"), (2, 1, "gloo"), (2, 2, "cpu:gloo,cuda:nccl"), (1, 8, "cpu:gloo,cuda:nccl")],
)
def test_nccl_is_used_only_with_one_gpu_per_rank(local_world_size, gpu_count, expected):
    assert distributed.choose_backend(local_world_size, gpu_count) == expected


def test_two_ranks_learn_identical_weights_on_any_number_of_gpus(tmp_path):
    command = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    command += ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "OMP_NUM_THREADS": "1"}
    subprocess.run([*command, __file__, tmp_path], env=environment, check=True, timeout=600)

    first_weights = (tmp_path / "0" / "weights.safetensors").read_bytes()
    assert first_weights == (tmp_path / "1" / "weights.safetensors").read_bytes()
    sequences = synthetic_data.generate_sequences(100, 4)
    recommender = cobra_model.Recommender.load(tmp_path / "0")
    rows = recommender.recommend([items[:-1] for items in sequences], 1)
    hits = np.equal(rows["item_id"].to_pylist(), [items[-1] for items in sequences])
    assert hits.mean() > 0.8


def train_one_rank(output_directory):
    sequences = synthetic_data.generate_sequences(200, 6)
    events = {
        "user_id": np.repeat(np.arange(200), 6),
        "item_id": np.ravel(sequences),
        "time": np.tile(np.arange(6), 200),
    }
    items = {
        "item_id": [format_item_id(index) for index in range(ITEM_COUNT)],
        "title": [format_title(index) for index in range(ITEM_COUNT)],
        "embedding": np.random.default_rng(0).standard_normal((ITEM_COUNT, 24)).tolist(),
    }
    settings = {
        "text_model": "column:embedding",
        "ids": {"steps": 20},
        "network": {"width": 32, "dropout": 0.05},
        "training": {"objective": "next_item", "steps": 60, "learning_rate": 0.01},
    }
    with distributed.join_process_group():
        assert distributed.get_world_size() == 2
        recommender = cobra_model.fit(pd.DataFrame(events), items, text="title", settings=settings)
        recommender.save(output_directory / str(distributed.get_rank()))


if __name__ == "__main__":
    train_one_rank(Path(sys.argv[1]))
