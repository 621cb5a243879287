"""Every retriever and feature group that a checkpoint may name. The retrievers run in this order."""

from importlib import import_module

from recpfn.signals.attributes.retriever import RARE_VALUES
from recpfn.signals.cooccurrence.partners import PARTNERS
from recpfn.signals.cooccurrence.paths import PATHS
from recpfn.signals.core.feature_group import FeatureGroup
from recpfn.signals.demand.best_sellers import BEST_SELLERS, LATEST
from recpfn.signals.demand.lately import LATELY
from recpfn.signals.demand.sales import SELLING
from recpfn.signals.ease.affinity import AFFINE_ITEMS
from recpfn.signals.event_types.retrievers import LEADS_TO, TYPED_ITEMS
from recpfn.signals.factors.features import SKETCH_NEIGHBOURS
from recpfn.signals.matches import MATCHES
from recpfn.signals.orders.cart import CART_PARTNERS
from recpfn.signals.purchases.retriever import PURCHASES
from recpfn.signals.relation import FELLOW_ITEMS
from recpfn.signals.repeats import HISTORY_ITEMS
from recpfn.signals.segments import FAVOURITES
from recpfn.signals.text.kin import KIN_ITEMS
from recpfn.signals.text.retrievers import TEXT_NEIGHBOURS, TEXT_PATHS

RETRIEVERS = [
    HISTORY_ITEMS,
    PARTNERS,
    MATCHES,
    PATHS,
    TEXT_PATHS,
    SKETCH_NEIGHBOURS,
    TEXT_NEIGHBOURS,
    RARE_VALUES,
    TYPED_ITEMS,
    LEADS_TO,
    CART_PARTNERS,
    FAVOURITES,
    LATELY,
    LATEST,
    BEST_SELLERS,
    PURCHASES,
    AFFINE_ITEMS,
    SELLING,
    KIN_ITEMS,
    FELLOW_ITEMS,
]
GROUP_MODULES = (
    *("cooccurrence.partners", "matches", "cooccurrence.paths", "factors.features", "ease.links", "text.features"),
    *("demand.best_sellers", "gathering.candidates", "repeats", "time", "position", "consensus", "demand.lately"),
    *("repurchase", "orders.cart", "event_types.features", "dislikes", "attributes.features", "segments"),
    *("demand.sales", "purchases.features", "purchases.loyalty", "ease.affinity", "text.kin", "relation"),
    "strengths",
)
GROUPS: list[FeatureGroup] = [import_module(f"recpfn.signals.{name}").GROUP for name in GROUP_MODULES]
