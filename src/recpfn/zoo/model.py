"""From a model's name, or a checkpoint's folder, to its scorer."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
from pydantic import NonNegativeInt

from recpfn._native.devices import choose_device
from recpfn.baselines import BASELINES
from recpfn.errors import DataError
from recpfn.model.config import EvidenceConfig
from recpfn.model.options import EvidenceOptions
from recpfn.model.scorer import EvidenceScorer
from recpfn.scorer import Scorer
from recpfn.settings import Settings
from recpfn.text.encoder import DEFAULT_ENCODER, Encoder
from recpfn.zoo.checkpoint import SHIPPED, Checkpoint


class ModelSettings(Settings):
    model: str
    encoder: str | None
    calibrate: bool
    seed: NonNegativeInt
    model_options: dict[str, Any]


@dataclass(frozen=True)
class Model:
    """A model before it has seen a log: its settings, its weights and its text encoder."""

    settings: ModelSettings
    device: str
    checkpoint: Checkpoint | None  # None for a baseline
    encoder: Encoder

    @classmethod
    def open(
        cls, settings: ModelSettings, device: str, folder: Path | None = None, encoder: Encoder | None = None
    ) -> Self:
        """Find the model that the settings name, or read the checkpoint in `folder`."""
        if device not in ("auto", "cpu"):
            device = str(choose_device(device))
        is_saved = folder is not None
        if not is_saved and settings.model not in BASELINES:
            folder = SHIPPED.get(settings.model, Path(settings.model))
            if not folder.is_dir():
                names = ", ".join([*SHIPPED, *BASELINES])
                raise DataError(f"There is no model {settings.model!r}. Name a checkpoint folder or one of {names}.")
        checkpoint = None if folder is None else Checkpoint.read(folder)
        if is_saved and checkpoint and checkpoint.version < 5 and settings.model == "transformer-learned":
            settings = settings.model_copy(update={"model": "transformer"})  # which has taken its place
        default_encoder = checkpoint.config.encoder if checkpoint else DEFAULT_ENCODER
        model = cls(settings, device, checkpoint, encoder or Encoder.from_name(settings.encoder or default_encoder))
        model.new_scorer()  # so that faulty options are refused now, and not after the log has been read
        return model

    @classmethod
    def baseline(cls, name: str) -> Self:
        return cls.open(ModelSettings(model=name, encoder=None, calibrate=False, seed=0, model_options={}), "cpu")

    def with_name(self, name: str) -> "Model":
        """Return another model with these settings. The model's options stay only if it is of the same kind."""
        settings = self.settings.model_copy(update={"model": name})
        named_encoder = self.encoder if self.settings.encoder else None
        moved = Model.open(settings.model_copy(update={"model_options": {}}), self.device, encoder=named_encoder)
        return replace(moved, settings=settings) if moved.kind == self.kind else moved

    @property
    def kind(self) -> str:
        """The kind of network, or the baseline's name."""
        return self.settings.model if self.checkpoint is None else self.checkpoint.config.kind

    @property
    def has_outdated_weights(self) -> bool:
        """Whether this is a shipped model with other weights than this release's, as an older folder holds it."""
        if self.settings.model not in SHIPPED or self.checkpoint is None:
            return False
        return not self.checkpoint.has_weights_of(Checkpoint.read(SHIPPED[self.settings.model]))

    def encode(self, titles: list[str]) -> np.ndarray:
        """Return the titles' vectors."""
        # The transformer's whitening draws on the faintest axes, which bfloat16 would reshuffle.
        return self.encoder.encode(titles, self.device, exact=self.kind == "transformer")

    def new_scorer(self) -> Scorer:
        """Return a scorer that has not been fitted yet."""
        settings = self.settings
        if self.checkpoint is None:
            baseline = BASELINES[settings.model]
            return baseline(baseline.Options.parse(settings.model_options, "model_options"))
        if isinstance(config := self.checkpoint.config, EvidenceConfig):
            options = EvidenceOptions.parse(settings.model_options, "model_options")
            return EvidenceScorer(config, self.checkpoint.weights, options, settings.seed, settings.calibrate)
        network = self._network  # first, since it says so if PyTorch is lacking
        from recpfn.paper.scorer import TransformerOptions, TransformerScorer

        given = TransformerOptions.parse(settings.model_options, "model_options")
        return TransformerScorer(network, given, choose_device(self.device), settings.seed)

    @cached_property
    def _network(self) -> Any:
        assert self.checkpoint is not None
        return self.checkpoint.network()
