"""Every retriever that a checkpoint may name. They run in this order."""

from recpfn.retrieval.buyers import FELLOW_ITEMS
from recpfn.retrieval.cart import CART_PARTNERS
from recpfn.retrieval.demand import BEST_SELLERS, LATEST
from recpfn.retrieval.event_types import LEADS_TO, TYPED_ITEMS
from recpfn.retrieval.history import HISTORY_ITEMS
from recpfn.retrieval.lately import LATELY
from recpfn.retrieval.matches import MATCHES
from recpfn.retrieval.neighbours import SKETCH_NEIGHBOURS, TEXT_NEIGHBOURS
from recpfn.retrieval.partners import PARTNERS
from recpfn.retrieval.paths import PATHS
from recpfn.retrieval.purchases import AFFINE_ITEMS, KIN_ITEMS, PURCHASES, SELLING
from recpfn.retrieval.segments import FAVOURITES
from recpfn.retrieval.text_paths import TEXT_PATHS
from recpfn.retrieval.values import RARE_VALUES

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
