"""Every feature group that a checkpoint may draw on."""

from importlib import import_module

from recpfn.features.group import FeatureGroup

MODULES = (
    *("pairs", "supports", "paths", "factors", "links", "text", "popularity", "retrieval", "repeats", "time", "order"),
    *("consensus", "lately", "repurchase", "orders", "types", "dislikes", "attributes", "segments"),
    *("sales", "purchases", "loyalty", "affinity", "kin", "relation"),
)
GROUPS: list[FeatureGroup] = [import_module(f"recpfn.features.{name}").GROUP for name in MODULES]
