"""What a browser sees of a slot: its items and the columns that it names, and no score."""

from collections.abc import Iterable, Mapping, Sequence

from recpfn.dataset.dataset import Dataset
from recpfn.errors import DataError
from recpfn.io.names import listing, plain
from recpfn.serving.http.naming import Reply
from recpfn.site.pages import TITLE
from recpfn.site.placements import default_placements_text
from recpfn.site.slots import Slot

# The usual names of what a card shows, the likeliest first.
ROLES = {
    "title": (TITLE, "name", "productname", "producttitle"),
    "picture": ("imagelink", "imageurl", "imagesrc", "image", "images", "picture", "thumbnail"),
    "price": ("price", "variantprice", "regularprice"),
    "link": ("link", "url", "producturl", "permalink"),
}


def find_roles(columns: Iterable[str]) -> dict[str, str]:
    """Return which of these columns is the title, the picture, the price and the link, as far as there is one."""
    by_plain_name = {plain(column): column for column in columns}
    found = {role: [by_plain_name[name] for name in names if name in by_plain_name] for role, names in ROLES.items()}
    return {role: columns[0] for role, columns in found.items() if columns}


def write_default_placements(data: Dataset) -> str:
    """Return the placements file of a storefront that was given none. Its slots show what a card needs."""
    roles = find_roles([*data.item_info.filters.names, TITLE])
    return default_placements_text(k=6, columns=list(roles.values()))


def check_filter(slots: Mapping[str, Slot], where: Iterable[str]) -> None:
    """Refuse a filter on a column that a slot does not show, since a few such filters would reveal its values."""
    for name, slot in slots.items():
        if hidden := [column for column in where if column not in slot.columns]:
            raise DataError(f"A page can filter only on a slot's own columns, and {name} lacks {listing(hidden)}.")


def show_slot(slot: Slot, items: Sequence[Reply]) -> Reply:
    """Return a slot's list for a browser. A slot that names no columns shows the titles."""
    shows_groups = slot.by == "history" or plain(slot.by or "") in map(plain, slot.columns)
    keys = ("item_id", "group_rank", "group") if shows_groups else ("item_id", "group_rank")
    shown = [
        {key: item[key] for key in keys if key in item} | {"columns": item.get("columns") or {TITLE: item["title"]}}
        for item in items
    ]
    return {"items": shown, "roles": find_roles(slot.columns or [TITLE])}
