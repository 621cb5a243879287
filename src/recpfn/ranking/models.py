"""From a model's name, or a checkpoint folder, to its scorer."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from pydantic import NonNegativeInt

from recpfn.data.encoder import DEFAULT_ENCODER
from recpfn.devices import choose_device
from recpfn.errors import DataError
from recpfn.networks.checkpoint import SHIPPED, Network, load_checkpoint
from recpfn.networks.transformer import Transformer
from recpfn.ranking.baselines import BASELINES
from recpfn.ranking.evidence import EvidenceOptions, EvidenceScorer
from recpfn.ranking.scorer import Scorer
from recpfn.ranking.transformer import TransformerOptions, TransformerScorer
from recpfn.settings import Settings

NETWORKS = ("evidence", "transformer")


class ModelSettings(Settings):
    model: str
    encoder: str | None
    calibrate: bool
    seed: NonNegativeInt
    model_options: dict[str, Any]


@dataclass(frozen=True)
class Model:
    settings: ModelSettings
    device: str
    network: Network | None = None
    pretraining: dict[str, Any] | None = None

    @classmethod
    def open(cls, settings: ModelSettings, device: str, checkpoint: Path | None = None) -> Self:
        name, device = settings.model, str(choose_device(device))
        if checkpoint is None and name not in BASELINES:
            checkpoint = SHIPPED / name if name in NETWORKS else Path(name)
            if not checkpoint.is_dir():
                names = ", ".join([*NETWORKS, *BASELINES])
                raise DataError(f"There is no model {name!r}. Name a checkpoint folder or one of {names}.")
        model = cls(settings, device) if checkpoint is None else cls(settings, device, *load_checkpoint(checkpoint))
        model.new_scorer()  # faulty options are refused now, not after the log has been read
        return model

    @property
    def encoder(self) -> str:
        own = self.network.config.encoder if isinstance(self.network, Transformer) else DEFAULT_ENCODER
        return self.settings.encoder or own

    def new_scorer(self) -> Scorer:
        settings, device = self.settings, choose_device(self.device)
        given = settings.model_options, "model_options"
        if self.network is None:
            baseline = BASELINES[settings.model]
            return baseline(baseline.Options.parse(*given))
        if isinstance(self.network, Transformer):
            return TransformerScorer(self.network, TransformerOptions.parse(*given), device, settings.seed)
        return EvidenceScorer(self.network, EvidenceOptions.parse(*given), device, settings.seed, settings.calibrate)
