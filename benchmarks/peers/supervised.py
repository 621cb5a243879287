"""One of RecBole's models on a task that benchmarks/paper/rivals.py wrote. It prints its record as JSON.

python -m benchmarks.peers.supervised TASK.npz MODEL SEED EPOCHS
"""

import json
import sys
from time import process_time
from typing import Any

import numpy as np
import torch
from recbole.config import Config
from recbole.data.interaction import Interaction
from recbole.data.transform import construct_transform
from recbole.utils import get_model, init_seed
from torch import Tensor, nn

BATCH = 256  # RecBole's 2,048 would give these small logs a handful of steps an epoch
PATIENCE = 10  # epochs with no better validation score


class Catalogue:
    """As much of a RecBole dataset as its models ask for. Item 0 is padding."""

    def __init__(self, size: int) -> None:
        self.size = size

    def num(self, field: str) -> int:
        return self.size

    def get_item_feature(self) -> Interaction:
        return Interaction({"item_id": torch.arange(self.size)})


class TextEmbedding(nn.Module):
    """A learned projection of fixed text vectors, in place of a table of ids. The last row is BERT4Rec's mask."""

    def __init__(self, vectors: Tensor, rows: int, width: int) -> None:
        super().__init__()
        self.vectors = vectors
        self.projection = nn.Linear(vectors.shape[1], width, bias=False)
        self.extra = nn.Parameter(0.02 * torch.randn(rows - len(vectors), width))

    @property
    def weight(self) -> Tensor:
        return torch.cat([self.projection(self.vectors), self.extra])

    def forward(self, items: Tensor) -> Tensor:
        return nn.functional.embedding(items, self.weight)


class TextFeature(TextEmbedding):
    """The text vector as FDSA's one item feature."""

    def forward(self, users: None, items: Tensor) -> Any:  # type: ignore[override]
        return {"item": None}, {"item": super().forward(items)[:, :, None]}


def build(name: str, vectors: Tensor, length: int) -> tuple[Any, Any]:
    """The model at RecBole's defaults, and its transform of a batch. A name may end in +text."""
    sys.argv[1:] = []  # RecBole reads them
    settings = {"MAX_ITEM_LIST_LENGTH": length, "train_neg_sample_args": None, "use_gpu": False, "gpu_id": ""}
    config = Config(name.removesuffix("+text"), "log", config_dict=settings | {"selected_features": []})
    transform = construct_transform(config)
    model = get_model(config["model"])(config, Catalogue(len(vectors)))
    if name.endswith("+text"):
        model.item_embedding = TextEmbedding(vectors, *model.item_embedding.weight.shape)
    if name == "FDSA":
        model.feature_embed_layer = TextFeature(vectors, len(vectors), model.hidden_size)
    return model, transform


def batch_of(rows: Tensor) -> Interaction:
    """Each row is a history, padded on the right, and then its answer."""
    histories = rows[:, :-1]
    return Interaction({"item_id_list": histories, "item_length": (histories > 0).sum(1), "item_id": rows[:, -1]})


@torch.no_grad()
def reciprocal_ranks(model: Any, rows: Tensor) -> Tensor:
    """At 10, over the whole catalogue, with seen items left in."""
    found = []
    for part in rows.split(BATCH):
        best = model.eval().full_sort_predict(batch_of(part.clone()))[:, 1:].topk(10).indices + 1
        found.append(((best == part[:, -1:]) / torch.arange(1, 11)).sum(1))
    return torch.cat(found)


def train(path: str, name: str, seed: int, epochs: int) -> dict[str, Any]:
    task = {part: torch.from_numpy(values) for part, values in np.load(path).items()}
    init_seed(seed, reproducibility=True)
    model, transform = build(name, task["vectors"], task["test"].shape[1] - 1)
    optimiser = torch.optim.Adam(model.parameters(), 1e-3)
    catalogue = Catalogue(len(task["vectors"]))
    record: dict[str, Any] = {"curve": []}  # for each epoch: seconds of training so far, and the test's MRR@10
    seconds = 0.0
    best = -1.0
    best_epoch = 0
    for epoch in range(epochs):
        started = process_time()
        for rows in task["training"][torch.randperm(len(task["training"]))].split(BATCH):
            optimiser.zero_grad()
            model.train().calculate_loss(transform(catalogue, batch_of(rows))).backward()
            optimiser.step()
        trained = process_time()
        seconds = seconds + trained - started
        ranks = reciprocal_ranks(model, task["test"])
        record["query_seconds"] = (process_time() - trained) / len(ranks)
        record["curve"].append((seconds, float(ranks.mean())))
        if (score := float(reciprocal_ranks(model, task["validation"]).mean())) > best:
            best = score
            best_epoch = epoch
            record["reciprocal_ranks"] = ranks.tolist()
        elif epoch - best_epoch >= PATIENCE:
            break
    return record


if __name__ == "__main__":
    print(json.dumps(train(sys.argv[1], sys.argv[2], int(sys.argv[3]), int(sys.argv[4]))))
