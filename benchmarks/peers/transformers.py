"""Tune and train RecTools' SASRec or eSASRec on one race: python -m benchmarks.peers.transformers FOLDER NAME.

Each candidate setting trains for a short trial. The one with the best validation score is then trained afresh until it
stops improving or its budget is spent. Finished trials are kept, so the same command resumes.
"""

import copy
import json
import sys
import warnings
from pathlib import Path
from time import process_time
from typing import Any

import numpy as np
import torch
from pytorch_lightning import Trainer, seed_everything
from pytorch_lightning.callbacks import LambdaCallback
from rectools.dataset import Dataset
from rectools.models import SASRecModel
from rectools.models.nn.transformers.lightning import TransformerLightningModule
from rectools.models.nn.transformers.ligr import LiGRLayers

from benchmarks.peers.track import Track, most_chosen

LONGEST_HISTORY = 100  # events that the network reads
NEGATIVES = 256  # of eSASRec's sampled softmax
LARGE_LOG = 5_000_000  # events, from which a race gets the larger budget
TRIAL_SECONDS = {"small": 30, "large": 240}
FINAL_SECONDS = {"small": 360, "large": 2400}
PATIENCE = 0.6  # training stops when its best score is older than this share of the time up to it
# On a large log the validation score stays at the best-sellers' level for minutes, and only then rises.
LEAST_PATIENCE_SECONDS = {"small": 45, "large": 600}
CANDIDATES = [
    {"n_factors": 64, "dropout_rate": 0.2, "lr": 0.001},
    {"n_factors": 64, "dropout_rate": 0.5, "lr": 0.004},
    {"n_factors": 64, "dropout_rate": 0.1, "lr": 0.004},
    {"n_factors": 128, "dropout_rate": 0.3, "lr": 0.002},
]


class FullSoftmax(TransformerLightningModule):
    """RecTools' full softmax, without the logits of the padding that it ignores. The loss is the same, and sooner."""

    def training_step(self, batch: dict[str, torch.Tensor], batch_idx: int) -> torch.Tensor:
        items = self.torch_model.item_model.get_all_embeddings()
        is_real = batch["y"] > 0
        logits = self.torch_model.encode_sessions(batch, items)[is_real] @ items.T
        return self.loss_of(logits, batch["y"][is_real])

    def loss_of(self, logits: torch.Tensor, answers: torch.Tensor) -> torch.Tensor:
        return torch.nn.functional.cross_entropy(logits, answers)


class SampledSoftmax(FullSoftmax):
    """eSASRec's loss. On a CPU, picking from all logits is quicker than RecTools' gathering of sampled embeddings."""

    def loss_of(self, logits: torch.Tensor, answers: torch.Tensor) -> torch.Tensor:
        negatives = torch.randint(1, logits.shape[1], (len(answers), NEGATIVES))
        sampled = logits.gather(1, torch.cat([answers[:, None], negatives], 1))
        return torch.nn.functional.cross_entropy(sampled, torch.zeros_like(answers))


DESIGNS: dict[str, dict[str, Any]] = {
    "sasrec": {"lightning_module_type": FullSoftmax},
    "esasrec": {"lightning_module_type": SampledSoftmax, "transformer_layers_type": LiGRLayers},
}


class Training:
    """Trains one setting, validates it at growing intervals, and keeps the best weights. Validation is not timed."""

    def __init__(
        self, track: Track, dataset: Dataset, settings: dict[str, Any], budget: float, least_patience: float
    ) -> None:
        self.track = track
        self.dataset = dataset
        self.budget = budget
        self.least_patience = least_patience
        self.validation = track.events("validation")
        self.curve: list[tuple[float, float]] = []  # seconds of training so far, and the validation NDCG@10
        self.best_seconds = 0.0
        self.best_score = -1.0
        quiet = dict.fromkeys(("logger", "enable_checkpointing", "enable_progress_bar", "enable_model_summary"), False)
        # RecTools makes a deep copy of the trainer, which would copy this object along with a bound method.
        callback = LambdaCallback(on_train_batch_end=lambda trainer, module, *_: self._after_batch(trainer, module))
        self.model = SASRecModel(
            **settings,
            n_blocks=2,
            n_heads=2,
            batch_size=128,
            recommend_torch_device="cpu",
            get_trainer_func=lambda: Trainer(accelerator="cpu", max_epochs=-1, callbacks=[callback], **quiet),
        )

    def run(self) -> None:
        seed_everything(0, verbose=False)
        self._clock = process_time()
        self.model.fit(self.dataset)
        self.model.lightning_model.load_state_dict(self._best_weights)

    def _after_batch(self, trainer: Trainer, module: Any) -> None:
        validated_at = self.curve[-1][0] if self.curve else 0
        seconds = validated_at + process_time() - self._clock
        if seconds < min(validated_at + max(0.15 * validated_at, 5), self.budget):
            return
        self.model.is_fitted = True
        score = self.track.validate(self.model, self.validation, self.dataset.item_id_map)
        module.train()
        self.curve.append((seconds, score))
        if score > self.best_score:
            self.best_seconds = seconds
            self.best_score = score
            self._best_weights = copy.deepcopy(module.state_dict())
        has_stalled = seconds - self.best_seconds > max(PATIENCE * self.best_seconds, self.least_patience)
        trainer.should_stop = has_stalled or seconds >= self.budget
        print(f"{seconds:.0f} s: validation NDCG@10 {score:.4f}", file=sys.stderr)
        self._clock = process_time()


def run(track: Track, name: str) -> None:
    started = process_time()
    events = most_chosen(track.events("training"))
    size = "large" if len(events) > LARGE_LOG else "small"
    length = int(np.clip(np.quantile(events["user_id"].value_counts(), 0.95), 20, LONGEST_HISTORY))
    dataset = Dataset.construct(events.groupby("user_id").tail(length + 1))
    reading_seconds = process_time() - started
    fixed = DESIGNS[name] | {"session_max_len": length}

    trials_path = track.folder / f"{name}-trials.json"
    trials = json.loads(trials_path.read_bytes()) if trials_path.exists() else []
    for candidate in CANDIDATES[len(trials) :]:
        trial = Training(track, dataset, fixed | candidate, TRIAL_SECONDS[size], LEAST_PATIENCE_SECONDS[size])
        trial.run()
        trials.append({"settings": candidate, "score": trial.best_score, "seconds": trial.curve[-1][0]})
        trials_path.write_text(json.dumps(trials), encoding="utf-8")

    best = max(trials, key=lambda trial: trial["score"])["settings"]
    final = Training(track, dataset, fixed | best, FINAL_SECONDS[size], LEAST_PATIENCE_SECONDS[size])
    final.run()
    details = {
        "settings": best,
        "tuning_seconds": sum(trial["seconds"] for trial in trials),
        "curve": final.curve,
        "spent_its_budget": final.curve[-1][0] >= final.budget,
    }
    fit_seconds = reading_seconds + final.best_seconds
    track.finish(name, final.model, track.events("histories"), dataset.item_id_map, fit_seconds, details)


if __name__ == "__main__":
    warnings.simplefilter("ignore")  # of unknown items and of loader workers, at every validation
    run(Track(Path(sys.argv[1])), sys.argv[2])
