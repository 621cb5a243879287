"""From the manifest of an earlier version of the saved recommender to today's.

Version 1 holds the events as text, which saved.py reads. The tables of version 2 have no stamp, so they are rebuilt.
"""

from typing import Any

from recpfn.data.encoder import DEFAULT_ENCODER, Encoder


def migrated(manifest: dict[str, Any]) -> dict[str, Any]:
    if manifest["version"] >= 3:
        return manifest
    # Those releases recorded the encoder's name alone, whether or not it was asked for, and gave titles no prefix.
    model, origin = manifest["model"], manifest["origin"]
    encoder = Encoder.named(model["encoder"]).model_copy(update={"prefix": ""})
    return manifest | {
        "model": model | {"encoder": None if encoder.name == DEFAULT_ENCODER else encoder.name},
        # Where a log had both, those releases took asin before parent_asin, and the session before an e-mail address.
        "origin": origin | {"events": origin["events"] | {"preferred": ["asin", "session_id"]}},
        "encoder": encoder.model_dump(),
        "dataset": manifest["dataset"] | {"event_types": [], "segment_columns": {}},
        "sha256": {name: checksum for name, checksum in manifest["sha256"].items() if not name.startswith("tables.")},
    }
