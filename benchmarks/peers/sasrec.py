"""RecTools' SASRec on one race: python -m benchmarks.peers.sasrec FOLDER."""

import copy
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

from benchmarks.peers.track import Track, most_chosen

MOST_EPOCHS = 400
PATIENCE_EPOCHS, PATIENCE_BATCHES = 10, 400  # both must pass with no better validation score


class UnpaddedSoftmax(TransformerLightningModule):
    """RecTools' full softmax, without the logits of the padding that it ignores: the same loss, sooner."""

    def training_step(self, batch: dict[str, torch.Tensor], batch_idx: int) -> torch.Tensor:
        items, real = self.torch_model.item_model.get_all_embeddings(), batch["y"] > 0
        logits = self.torch_model.encode_sessions(batch, items)[real] @ items.T
        return torch.nn.functional.cross_entropy(logits, batch["y"][real])


def settings_for(lengths: np.ndarray) -> dict[str, Any]:
    """The SASRec paper's sizes and dropout: 0.2 on dense logs and 0.5 on sparse ones."""
    return {
        "n_factors": 64,
        "n_blocks": 2,
        "n_heads": 2,
        "dropout_rate": 0.2 if lengths.mean() > 50 else 0.5,
        "session_max_len": int(np.clip(np.quantile(lengths, 0.95), 20, 100)),
        "loss": "softmax",
        "lr": 0.001,
        "batch_size": 128,
    }


def sasrec(settings: dict[str, Any], epochs: int, *callbacks: LambdaCallback) -> SASRecModel:
    quiet = dict.fromkeys(("logger", "enable_checkpointing", "enable_progress_bar", "enable_model_summary"), False)
    return SASRecModel(
        **settings,
        lightning_module_type=UnpaddedSoftmax,
        recommend_torch_device="cpu",
        get_trainer_func=lambda: Trainer(accelerator="cpu", max_epochs=epochs, callbacks=[*callbacks], **quiet),
    )


def run(track: Track) -> None:
    """The time is that of training up to the best epoch. Validation and the epochs after it are not counted."""
    seed_everything(0, verbose=False)
    validation, clock = track.events("validation"), process_time()
    events = most_chosen(track.events("training"))
    training, settings = Dataset.construct(events), settings_for(events["user_id"].value_counts().to_numpy())
    curve: list[tuple[float, float]] = []  # for each epoch: seconds of training so far, and NDCG@10
    best: dict[str, Any] = {"score": -1}

    def end_epoch(trainer: Trainer, module: UnpaddedSoftmax) -> None:
        nonlocal clock
        seconds = (curve[-1][0] if curve else 0) + process_time() - clock
        model.is_fitted = True
        curve.append((seconds, track.validate(model, validation, training.item_id_map)))
        module.train()
        if curve[-1][1] > best["score"]:
            weights = copy.deepcopy(module.state_dict())
            best.update(score=curve[-1][1], epoch=len(curve), batch=trainer.global_step, weights=weights)
        waited = len(curve) - best["epoch"], trainer.global_step - best["batch"]
        trainer.should_stop = waited[0] >= PATIENCE_EPOCHS and waited[1] >= PATIENCE_BATCHES
        print(f"epoch {len(curve)}: {seconds:.0f} s, validation NDCG@10 {curve[-1][1]:.4f}", file=sys.stderr)
        clock = process_time()

    model = sasrec(settings, MOST_EPOCHS, LambdaCallback(on_train_epoch_end=end_epoch))
    model.fit(training)
    model.lightning_model.load_state_dict(best["weights"])
    details = {"settings": settings, "best_epoch": best["epoch"], "curve": curve}
    track.finish("sasrec", model, track.events("histories"), training.item_id_map, curve[best["epoch"] - 1][0], details)


if __name__ == "__main__":
    warnings.simplefilter("ignore")  # of unknown items and of loader workers, at every epoch
    run(Track(Path(sys.argv[1])))
