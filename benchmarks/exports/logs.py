"""Made-up logs as businesses export them, with the decoys that such files have."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from benchmarks.exports.events import Events, in_export_order, simulate
from benchmarks.exports.headers import Kind
from benchmarks.exports.values import DATE_LAYOUTS, TIME_LAYOUTS, write_times
from recpfn.ingest.shapes.layout import EACH_ROW, Layout

GUEST_WORDS = (
    "Guest",
    "anonymous",
    "Walk-in Customer",
    "unknown",
    "Cash Sale",
    "Gast",
    "Invitado",
    "Гость",
    "散客",
    "NA",
)
GUEST_NUMBERS = ("0", "0", "-1", "99999", "000000", "-")
ODD_USER_NAMES = ("card {id}", "{person} barcode", "{id}", "source {id}", "address {id}", "tab name")
WORKS_AND_COPIES = (("parent_asin", "asin"), ("biblionumber", "itemnumber"), ("bib_id", "barcode"), ("mms_id", "item"))
EVENT_TYPES = (("view", "cart", "purchase"), ("pv", "fav", "buy"), ("play", "purchase"), ("1", "2", "3", "4"))
# The columns of each entity usually stand together, in one of these orders.
PLACES = (
    ("row", "order", "time", "user", "shop", "item", "value"),
    ("row", "user", "item", "value", "time", "order", "shop"),
    ("row", "time", "order", "shop", "user", "item", "value"),
    ("row", "user", "order", "time", "item", "value", "shop"),
)
ITEM_FIRST = (
    ("row", "order", "item", "value", "time", "user", "shop"),
    ("row", "item", "user", "value", "time", "order", "shop"),
    ("row", "time", "item", "value", "order", "user", "shop"),
)


class Log(NamedTuple):
    """An export, and its right reading."""

    frame: pl.DataFrame
    has_header: bool
    layout: Layout
    time: tuple[str, ...]
    chosen: str
    no_user: tuple[str, ...]
    catalogue_ids: pl.Series | None
    is_day_first: bool


class Column(NamedTuple):
    place: str
    name: str
    cells: np.ndarray


def generate_log(seed: int, is_held_out: bool = False, is_large: bool = False) -> Log:
    """Return a log. A large one is mostly a database's dump, which may have no names and any order of columns."""
    kind = Kind(seed, is_held_out)
    if is_large and kind.values.happens(0.7):
        kind.header = kind.values.pick_weighted(absent=2, numbered=2)
    return _Export(kind, is_large).finish()


class _Export:
    """Builds the columns of one log. Those that the reading names are kept under a key, such as "user"."""

    def __init__(self, kind: Kind, is_large: bool) -> None:
        self.kind = kind
        self.is_large = is_large
        self.values = values = kind.values
        self.rng = values.rng
        self.family = kind.business["family"]
        self.events: Events = in_export_order(values, simulate(values, self.family, is_large), self.family)
        self.n_rows = len(self.events.users)
        self.richness = values.pick([0.03, 0.1, 0.25, 0.5] if self.family == "sales" else [0, 0.03, 0.1, 0.35])
        self.richness *= 0.4 if kind.header == "absent" else 1
        self.columns: dict[str, Column] = {}
        self.no_user: tuple[str, ...] = ()
        self.is_amazon = False  # whose ratings often have the item first
        self._add_visits()
        self._add_users()
        self._add_items()
        self._add_times()
        self._add_values()
        self._add_surroundings()
        if kind.header != "absent" and not is_large and values.happens(0.12):
            self._add_own_columns()
        if is_large:
            self._add_dump_columns()
        if self.family == "visits" and "user" in self.columns and "order" in self.columns and values.happens(0.3):
            order = self.columns["order"]  # a tracker's log, in which few events belong to an order
            order.cells[self.rng.random(self.n_rows) < 0.6] = None

    def finish(self) -> Log:
        values = self.values
        separator = ""
        shape = "rows"
        may_have_baskets = self.family != "ratings" and "chosen" not in self.columns
        if may_have_baskets and self.events.visits.max() > 10:
            has_baskets = self.n_rows > 1.5 * self.events.visits.max()
            shape = values.pick_weighted(
                rows=20 if self.is_large else 8, cells=1.6 * has_baskets, baskets=1.6 * has_baskets
            )
        item_ids = pl.Series(np.unique(self.columns["item"].cells[self.columns["item"].cells != None]).tolist())  # noqa: E711
        if shape != "rows":
            separator = self._gather_baskets(shape)
        elif values.happens(0.08 if self.family == "sales" else 0.03):
            self._drop_items()
        elif self.family == "visits" and values.happens(0.2):
            self._blank_some_items()
        elif "order" in self.columns and values.happens(0.08):
            self._blank_later_lines()

        keys = self._ordered_keys(shape)
        names = dict(zip(keys, self.kind.header_for([self.columns[key].name for key in keys]), strict=True))
        frame = pl.DataFrame([pl.Series(names[key], self.columns[key].cells.tolist(), pl.String) for key in keys])
        user = names.get("user") or names.get("order") or (None if shape == "rows" else EACH_ROW)
        if shape == "rows" and "user" not in names and self.n_rows == self.events.visits.max() + 1:
            user = None  # no two events have anything in common
        layout = Layout(user, names.get("item"), separator, shape == "baskets")
        time = tuple(names[key] for key in ("time", "clock") if key in names and "time" in names)
        has_catalogue = values.happens(0.5 if self.is_large else 0.2)
        catalogue = item_ids if has_catalogue and shape == "rows" and layout.item else None
        if catalogue is not None and values.happens(0.15):  # it is of other ids, or of only some
            catalogue = pl.Series(values.ids(30, "item")) if values.happens(0.5) else catalogue.gather_every(2)
        return Log(
            frame,
            self.kind.header != "absent",
            layout,
            time,
            names.get("chosen", ""),
            self.no_user,
            catalogue,
            self.is_day_first,
        )

    def _add(
        self, key: str | None, place: str, cells: Sequence[str | None], of: np.ndarray | None, *templates: str
    ) -> None:
        """Add a column. With `of`, the cells are those of users, items or visits, and `of` gives each row's."""
        array = np.array(cells, object)
        column = Column(place, self.kind.name(*templates), array if of is None else array[of])
        self.columns[key or str(len(self.columns))] = column

    def _add_label(self, place: str, of: np.ndarray, most: int, *templates: str) -> None:
        """Add a column that sorts users, items or visits into a few groups."""
        n_labels = int(self.values.log_uniform(2, most + 1))
        groups = self.values.skewed(n_labels, of.max() + 1, self.values.pick([0, 0.7, 1.5]))
        self._add(None, place, self.values.labels(n_labels), groups[of], *templates)

    def _has(self, how_common: float = 1) -> bool:
        return self.values.happens(min(self.richness * how_common, 0.9))

    def _add_visits(self) -> None:
        visits = self.events.visits
        values = self.values
        n_visits = visits.max() + 1
        if values.happens({"sales": 0.75, "visits": 0.05}.get(self.family, 0)):
            style = values.pick_weighted(dense=3, offset=3, code=4, sparse=1, hash=0.7, long=0.4)
            templates = ("{order} {id}",) * 6 + ("{order}",) + ("name",) * (style == "code" and values.happens(0.2))
            templates += ("{person} {order} {id}",) * values.happens(0.3)
            self._add("order", "order", values.ids(n_visits, "order", style), visits, *templates)
        elif self.family in ("visits", "impressions") and n_visits < self.n_rows and values.happens(0.5):
            templates = ("{session} {id}", "{session} {id}", "session id", "session", "user session", "session id hash")
            self._add("order", "order", values.ids(n_visits, ""), visits, *templates)
        if "order" in self.columns and self._has(0.8):
            lines = pl.DataFrame({"visit": visits}).select(pl.int_range(1, pl.len() + 1).over("visit")).to_series()
            templates = ("{line}", "{line}", "{order} {line} {id}", "line item", "order item id", "item #", "item")
            self._add(None, "order", list(map(str, lines * values.pick([1, 1, 1, 10]))), None, *templates)
        if values.happens(0.12 + self.richness / 3):
            row_ids = values.ids(self.n_rows, "", values.pick(["dense", "dense", "offset", "hash", "code"]))
            templates = ("id", "id", "{id}", "{row} {id}", "{row} {id}", "{row}", "Unnamed: 0")
            templates += ("order item id", "{order} {line} {id}", "order detail id", "transaction id") * (
                "order" in self.columns and self.family == "sales" and values.happens(0.5)
            )
            self._add("row", "row", row_ids, None, *templates)

    def _add_users(self) -> None:
        values = self.values
        users = self.events.users
        without_orders = 0.06 if self.family == "sales" or self.is_large else 0.003
        if values.happens(0.2 if "order" in self.columns else without_orders):
            for template in ("{person} {segment}", "{person} {city}", "{segment}"):  # which is all that is known
                if self._has():
                    self._add_label("user", self.events.visits, 8, template)
            if "order" not in self.columns:  # its row numbers could be those of orders
                self.columns.pop("row", None)
            return
        if values.happens(0.01):
            users = np.zeros_like(users)  # one person's own history
        elif values.happens(0.06):  # a robot, or a large account
            is_heavy = self.rng.random(users.max() + 1) < 0.3
            users = np.where(is_heavy[users], users[0], users)
            self.events = self.events._replace(users=users)
        n_users = users.max() + 1
        is_sales = self.family == "sales"
        forms = {"id": values.happens(0.72 if is_sales else 0.9), "email": self._has(0.8), "name": self._has(1.2)}
        forms[values.pick(["name", "name", "name", "email"])] |= not any(forms.values())
        best = next(form for form, is_there in forms.items() if is_there)
        if forms["id"]:
            templates = ("{person} {id}",) * 7 + ("{person}",) * (1 if forms["name"] else 2) + ("user id", "uid")
            templates += ("user pseudo id", "visitor id", "client id") * (
                self.family == "visits" and values.happens(0.2)
            )
            templates += ("{order} {person} {id}", "{row} {person} {id}", "{person} card {id}") * values.happens(0.2)
            ids = values.ids(n_users, "person")
            if is_sales and sum(forms.values()) == 1 and values.happens(0.1):  # known by what they show or say
                is_phone = values.happens(0.5)
                ids = values.phone_numbers(n_users) if is_phone else ids
                templates = ("{phone}", "{person} {phone}") if is_phone else ODD_USER_NAMES
            self._add("user", "user", ids, users, *templates)
        if forms["name"]:
            templates = (
                ("{person} {name}",) * 4
                + ("{person}",) * 3
                + (("{name}", "full name", "username") if values.happens(0.4) else ())
            )
            templates += ("{order} {person} {name}", "{row} {person} {name}") * values.happens(0.2)
            has_login = best == "name" and self.kind.is_english and values.happens(0.2)
            if has_login:
                logins = [f"{word}{n if n % 3 else ''}" for n, word in enumerate(values.words(n_users, "latin"))]
                self._add("user", "user", logins, users, "username", "login", "{person} username", "review username")
            if not has_login or values.happens(0.4):
                key = "name" if "user" in self.columns or best != "name" else "user"
                self._add(key, "user", values.people(n_users), users, *templates)
        if forms["id"] and "order" in self.columns and self.family != "sales" and values.happens(0.3):
            self._add(None, "user", values.ids(n_users, "", "hash"), users, "anonymous id", "device id", "cookie id")
        if forms["email"]:
            templates = ("{email}", "{email}", "{person} {email}", "billing email") + ("{person}",) * (best == "email")
            self._add("user" if best == "email" else "email", "user", values.emails(n_users), users, *templates)
        for most, templates in (
            (40, ("{city}", "{person} {city}")),
            (6, ("{city}",)),
            (4, ("{segment}", "{person} {segment}")),
        ):
            if self._has():
                self._add_label("user", users, most, *templates)
        if self._has(0.6):
            self._add(
                None, "user", list(map(str, self.rng.integers(18, 80, n_users))), users, "{age}", "{person} {age}"
            )
        if self._has(0.25):
            self._add(None, "user", values.ids(n_users, "", "long"), users, "{phone}", "{person} {phone}")
        if forms["id"] and not is_sales and self._has(0.3):  # a team or a family that several users belong to
            teams = values.skewed(n_users // 3 + 2, n_users, 0.5)[users]
            self._add(None, "user", values.ids(n_users // 3 + 2, ""), teams, "account id", "company id", "household id")
        if self._has(0.4):  # a part of a name, which several people share
            parts = np.array(values.titles(n_users, 1))[self.rng.integers(0, n_users, n_users)].tolist()
            self._add(None, "user", parts, users, "first name", "last name", "contact last name", "{person} first name")
        if self._has(0.25):
            cards = [card if values.happens(0.4) else None for card in values.ids(n_users, "", "long")]
            self._add(
                None, "user", cards, users, "loyalty card", "card number", "loyalty id", "vat number", "referrer id"
            )
        if self._has(0.15):
            addresses = 2 * users + self.rng.binomial(1, 0.2, self.events.visits.max() + 1)[self.events.visits]
            self._add(None, "user", values.ids(2 * n_users, ""), addresses, "address id", "{city} {id}")
        if self._has(0.15):
            self._add_measure("user", users)
        if self.family == "visits" and values.happens(0.08):  # a server's log may know its visitors by nothing else
            has_better = "order" in self.columns or sum(one.place == "user" for one in self.columns.values()) > 1
            templates = ("ip", "ip", "client ip", "ip address", "host")
            self._add(None if has_better else "user", "user", values.ip_addresses(n_users), users, *templates)
        self._add_guests(forms)

    def _add_guests(self, forms: dict[str, bool]) -> None:
        """Leave some visits' customers unknown, under an empty cell or a placeholder."""
        values = self.values
        visits = self.events.visits
        user = self.columns["user"]
        is_guest = (self.rng.random(visits.max() + 1) < values.log_uniform(0.05, 0.85))[visits]
        how = values.pick_weighted(
            none=10 if self.kind.header == "words" else 30,
            blank=1,
            placeholder=0.2 if self.family == "ratings" else 1.2,
            few_accounts=6 * (forms["id"] and forms["email"]),
            new_ids=1.5 * (forms["id"] and self.family == "sales"),
        )
        if how == "none" or is_guest.sum() < 2 or len(set(user.cells[~is_guest])) < 2:
            return
        if how == "new_ids":  # one id is new with every order, and another lasts
            self.columns["user"] = user._replace(name=self.kind.name("{person} unique {id}", "{person} key"))
            self._add(None, "order", values.ids(visits.max() + 1, "person"), visits, "{person} {id}")
        elif how == "few_accounts":
            is_guest = (self.rng.random(self.events.users.max() + 1) < self.rng.uniform(0.1, 0.9))[self.events.users]
            user.cells[is_guest] = None
            if is_guest.mean() > 1 / 3:
                self.columns["user"], self.columns["email"] = self.columns["email"], user
        else:
            is_number = user.cells[0].isdecimal() and values.happens(0.75)
            word = values.pick([*GUEST_WORDS, *GUEST_WORDS, *values.titles(1, 2), "C0000"])
            placeholder = None if how == "blank" else values.pick(GUEST_NUMBERS) if is_number else word
            if placeholder in set(user.cells):
                return
            self.no_user = (placeholder,) if placeholder else ()
            for key, column in self.columns.items():
                if column.place == "user":
                    is_known = key not in ("user", "name", "email") and values.happens(0.7)
                    column.cells[is_guest] = self.rng.permutation(column.cells)[visits[is_guest]] if is_known else None
            user.cells[is_guest] = placeholder

    def _add_items(self) -> None:
        values = self.values
        items = self.events.items
        n_items = items.max() + 1
        has_id = values.happens(0.62 if self.family == "sales" else 0.85)
        has_title = not has_id or self._has(2)
        is_product = self.family == "sales" or values.happens(0.2)
        if has_id:
            templates = ("{item} {id}",) * 8 + ("{item}",) * (1 if has_title else 2) + ("item id",)
            templates += (
                "sku",
                "{item} sku",
                "lineitem sku",
                "asin",
                "barcode",
                "stock code",
                "isbn",
                "{item} {id} hash",
                "aid",
                "listing id",
            ) * (is_product and values.happens(0.4))
            templates += ("{id}", "{id}", "code", "reference") * (is_product and has_title and values.happens(0.3))
            templates += ("{order} {item} {id}", "{row} {item} {id}") * (not is_product or "order" not in self.columns)
            self.is_amazon = self.family == "ratings" and values.happens(0.2)
            ids = values.ids(n_items, "item", "amazon" if self.is_amazon else None)
            if self.family == "visits" and values.happens(0.08):
                site = values.pick(["https://example.com", ""])
                ids, templates = [f"{site}/p/{one}" for one in ids], ("url", "{item} url", "page", "path")
            self._add("item", "item", ids, items, *templates)
        if has_title:
            templates = ("{item} {title}",) * 4 + ("{item}",) * 4 + ("{item} {text}", "{text}", "{title}")
            templates += ("title",) * 3 * (not is_product)
            templates += ("{order} {item} {name}", "{row} {item} {name}") * values.happens(0.2)
            templates += ("lineitem name", "item name", "product name") * (is_product and values.happens(0.3))
            self._add("title" if has_id else "item", "item", values.titles(n_items), items, *templates)
        if is_product and self._has(0.4):  # a second id that only some items have, or none
            share = values.pick([0, 0.1, 0.4])
            second = [code if values.happens(share) else None for code in values.ids(n_items, "item")]
            self._add(None, "item", second, items, "sku", "sku", "variant id", "barcode", "ean")
        elif has_id and is_product and self._has(0.08):  # or one that all have, so that either is right
            self._add("twin", "item", values.ids(n_items, "item"), items, "sku", "{item} {id}", "barcode")
            if values.happens(0.5):
                self.columns["item"], self.columns["twin"] = self.columns["twin"], self.columns["item"]
        if has_id and self.family in ("ratings", "visits") and self.kind.is_english and values.happens(0.07):
            work, copy = values.pick(WORKS_AND_COPIES)  # a catalogue has a row for each work
            self.columns["item"] = self.columns["item"]._replace(name=work)
            copies = 3 * items + self.rng.binomial(2, values.pick([0.1, 0.5]), self.n_rows)
            self._add(None, "item", values.ids(3 * n_items, "item"), copies, copy)
        groupings = (
            (12, 2, ("{category}", "{category}", "{item} {category}", "{category} {id}", "{category} {name}")),
            (40, 0.7, ("{category}", "{brand}", "{brand} {id}", "{brand} {name}")),
            (8, 0.5, ("{colour}", "{item} {colour}")),
            (40, 0.6 * self.kind.is_english, ("album", "artist", "series", "program", "menu", "campaign id")),
        )
        for most, how_common, templates in groupings:
            if self._has(how_common):
                self._add_label("item", items, min(most, max(n_items // 2, 2)), *templates)
        if self._has(0.4):
            tags = values.titles(8, 1)
            joint = values.pick(["|", "|", ", ", ";"])
            lists = [joint.join(self.rng.permutation(tags)[: self.rng.integers(1, 4)]) for _ in range(n_items)]
            self._add(None, "item", lists, items, "tags", "genres", "{category}", "categories", "options", "keywords")
        if self._has(0.4):
            notes = [note if values.happens(0.7) else None for note in values.titles(60)]
            self._add(
                None,
                "item",
                notes,
                values.skewed(60, self.n_rows, 1),
                "{colour} {text}",
                "{comment} {text}",
                "option",
                "{colour} {name}",
            )
        if self.family == "visits" and has_id and self._has(0.8):  # a tracker's page, which other events have too
            pages = [f"https://example.com/{word}" for word in values.words(n_items, "latin")]
            pages = values.ids(n_items, "", "hash") if values.happens(0.3) else pages
            self._add(None, "shop", pages, items, "url", "page url", "page location", "url hash")
        if self._has(0.25):
            self._add(
                None,
                "item",
                [f"https://example.com/{word}" for word in values.words(n_items, "latin")],
                items,
                "{link}",
                "{item} {link}",
            )
        if self._has(0.2):
            self._add(
                None, "item", list(map(str, self.rng.integers(1960, 2024, n_items))), items, "{period}", "release year"
            )

    def _add_times(self) -> None:
        values = self.values
        seconds = self.events.seconds
        layout = values.pick(DATE_LAYOUTS if values.happens(0.55 if self.family == "sales" else 0.2) else TIME_LAYOUTS)
        if self.family != "sales" and values.happens(0.35):
            layout = "epoch"
        self.is_day_first = layout.startswith("%d")
        has_time = values.happens(0.85 if self.family == "sales" else 0.7)
        templates: tuple[str, ...] = (
            ("{date}",) * 3 + ("{created} {date}",) * 3 + ("{order} {date}", "timestamp", "created at", "ts")
        )
        templates += ("{item} {date}", "{item} {created} {date}") * values.happens(0.15)
        templates += ("{created}", "review time", "server timestamp", "day", "unix time", "show time") * values.happens(
            0.3
        )
        templates += ("{person} {created} {date}", "{person} {date}") * values.happens(0.08)
        templates += ("registration date", "date joined") * (self.family == "visits" and values.happens(0.1))
        if has_time and self.kind.is_english and values.happens(0.02):  # days since the start, and times as 1435
            days = seconds // 86_400 - seconds.min() // 86_400 + 32
            self._add("time", "time", list(map(str, days)), None, "day", "day", "date")
            if values.happens(0.7):
                self._add(None, "time", write_times(seconds, values.pick(["%H%M", "%-H%M"])), None, "{order} time")
            return
        if has_time and values.happens(0.04):  # a mere position in time
            self._add(
                "time",
                "time",
                list(map(str, seconds.argsort().argsort() * values.pick([1, 10]))),
                None,
                "time",
                "timestamp",
                "ts",
                "date",
            )
            return
        if has_time:
            self._add("time", "time", write_times(seconds, layout), None, *templates)
        if has_time and layout in DATE_LAYOUTS and self._has(0.7):
            self._add("clock", "time", write_times(seconds, "%H:%M:%S"), None, "{clock}", "{created} {clock}")
        elif has_time and layout in TIME_LAYOUTS and self._has(0.3):
            self._add("day", "time", write_times(seconds, "%Y-%m-%d"), None, "{date}", "event date", "day")
        delays = self.rng.integers(0, values.pick([3600, 9 * 86_400, 9 * 86_400]), self.n_rows)
        for _ in range(2):
            if self._has(0.6 if has_time else 0.05):
                later = write_times(seconds + delays[self.events.visits] * values.pick([1, 2]), layout)
                self._add(None if "time" in self.columns else "time", "time", later, None, "{later} {date}")
        if self._has(0.3):  # a duration, or a count at that time
            word = values.pick(["lead", "prep", "processing", "delivery", "stock at order", "session", "total"])
            of = values.pick([self.events.visits, self.events.items, np.arange(self.n_rows)])
            lengths = self.rng.gamma(2, values.log_uniform(2, 500), of.max() + 1)
            self._add(None, "value", values.amounts(lengths, "whole"), of, f"{word} time")
        if self._has(0.4):  # only some are returned or called off
            ends = np.array(write_times(seconds + delays, layout), object)
            ends[self.rng.random(self.n_rows) < self.rng.uniform(0.4, 0.95)] = None
            self._add(None, "time", ends.tolist(), None, "{later} {date}", f"{values.words(1)[0]} {{date}}")
        if has_time and self.kind.is_english and values.happens(0.02):  # a database stamps each row's last change
            ends = np.array(write_times(seconds + 86_400 + 3 * delays, layout))
            self.columns["time"] = self.columns["time"]._replace(name=self.kind.name("{created} date", "issue date"))
            self._add(None, "time", ends.tolist(), None, "return date", "closed date", "end time")
            self._add(None, "time", ends.tolist(), None, "timestamp")
        for place, of in (("user", self.events.users), ("item", self.events.items)):
            if self._has(0.3) and place in self.columns:
                earlier = seconds.min() - self.rng.integers(0, 3 * 10**8, of.max() + 1)
                self._add(
                    None,
                    place,
                    write_times(earlier, values.pick([layout, "%Y-%m-%d"])),
                    of,
                    "{earlier} {date}",
                    "{earlier} {date}",
                    "{item} created at" if place == "item" else "{person} created at",
                )
        if self._has(0.2):
            loaded = seconds.max() + 86_400 + delays * values.happens(0.3) // 1000
            self._add(None, "shop", write_times(loaded, layout), None, "{loaded} {date}", "{loaded} {date}", "date")
        if self._has(0.6):
            self._add(
                None,
                "time",
                write_times(seconds, values.pick(["%Y", "%-m", "%w", "%A", "%B", "%Y-%m"])),
                None,
                "{period}",
                "{order} {period}",
                "{period}",
            )

    def _add_values(self) -> None:
        values = self.values
        rng = self.rng
        items = self.events.items
        if self.family == "sales":
            currency = values.pick_weighted(point=5, comma=1, dollar=0.5, whole=2, round=1)
            prices = np.exp(rng.normal(rng.uniform(1.5, 5), 1, items.max() + 1))[items] + 1
            prices = prices * (rng.uniform(0.5, 2, self.n_rows) if values.happens(0.25) else 1)
            quantities = (
                rng.geometric(rng.uniform(0.3, 0.9), self.n_rows)
                if values.happens(0.6)
                else rng.integers(1, values.pick([6, 11, 50, 500]), self.n_rows)
            )
            if values.happens(0.45 + self.richness):
                self._add(
                    None,
                    "value",
                    list(map(str, quantities)),
                    None,
                    "{quantity}",
                    "{quantity}",
                    "{order} {quantity}",
                    "{item} {quantity}",
                )
            if values.happens(0.35 + self.richness):
                self._add(None, "value", values.amounts(prices, currency), None, "{price}", "{price}", "{item} {price}")
            for factor in (1, rng.normal(0.2, 0.3, self.n_rows)):
                if self._has(1.5):
                    self._add(
                        None,
                        "value",
                        values.amounts(prices * quantities * factor, currency),
                        None,
                        "{total}",
                        "{order} {total}",
                    )
        elif self.family == "ratings" and values.happens(0.9):
            top, step = values.pick([(5, 1), (5, 1), (5, 1), (10, 1), (10, 0.5), (100, 1), (1, 1)])
            ratings = (top - np.minimum(rng.geometric(min(2.2 / top, 0.6), self.n_rows) - 1, top - (top > 1))) * step
            templates = ("{rating}", "{rating}", "{item} {rating}", "label") if top > 1 else ("{rating}", "liked")
            self._add(None, "value", list(map(str, ratings * values.pick([1, 1, 1.0]))), None, *templates)
        elif self.family == "visits":
            if values.happens(0.4):
                types = values.pick(EVENT_TYPES)
                kinds = values.skewed(len(types), self.n_rows, 1.5)
                self._add(None, "value", list(types), kinds, "{type}", "{type}", "{type}", "{person} action")
            if values.happens(0.45):
                strengths = np.exp(rng.normal(rng.uniform(0, 7), rng.uniform(0.5, 2), self.n_rows)) + 1
                self._add(
                    None,
                    "value",
                    values.amounts(strengths, values.pick(["whole", "whole", "point"])),
                    None,
                    "{strength}",
                )
        elif self.family == "impressions":
            self._add_flag("chosen", rng.uniform(0.05, 0.6), None, "{click}")
            if values.happens(0.5):
                self._add(
                    None,
                    "value",
                    list(map(str, rng.integers(1, 12, self.n_rows))),
                    None,
                    "position",
                    "rank",
                    "slot",
                    "show pos",
                )
        for of in (None, self.events.users):
            if self._has(0.6):
                self._add_flag(None, rng.uniform(0.1, 0.9), of, "{flag}")
        if self._has(1.5 if self.family == "ratings" else 0.15):
            self._add(None, "value", values.sentences(self.n_rows), None, "{comment}", "{comment}", "{person} review")

    def _add_flag(self, key: str | None, share: float, of: np.ndarray | None, template: str) -> None:
        words = self.values.pick([("0", "1")] * 4 + [("False", "True"), ("no", "yes")])
        is_set = self.rng.random(self.n_rows) < share
        is_set[:2] = False, True
        self._add(key, "value", [words[flag] for flag in is_set.tolist()], of, template)

    def _add_surroundings(self) -> None:
        """Add what else is recorded of a visit: the till, the seller, the way of paying."""
        values = self.values
        visits = self.events.visits
        for _ in range(3):
            if self._has(0.9):
                self._add_label("shop", visits, 5, "{status}", "{status}", "{order} {status}", "{city}")
        if self._has(1.2 if self.family == "sales" else 0.4):
            self._add_label(
                "shop", visits, min(30, visits.max() // 4 + 2), "{shop}", "{shop} {id}", "{shop} {id}", "{shop} {name}"
            )
        if self.family == "sales" and self._has(0.4 if "user" in self.columns else 2):
            self._add_label("shop", visits, 4, "device id", "device id", "device name", "terminal id", "till")
        if self._has(1 if self.family == "sales" else 0.1):
            n_staff = int(values.log_uniform(2, min(30, visits.max() // 3 + 3)))
            is_named = values.happens(0.5)
            staff = values.people(n_staff) if is_named else values.ids(n_staff, "")
            templates = ("{staff}", "{staff} {name}") if is_named else ("{staff} {id}",)
            has_clerks = not is_named and self.family == "sales" and self.kind.is_english and "user" in self.columns
            if has_clerks and not re.search("(?i)user|uid", self.columns["user"].name) and values.happens(0.3):
                templates = ("user id",)  # to an accounting system, its users are the clerks
            self._add(None, "shop", staff, self.rng.integers(0, n_staff, visits.max() + 1)[visits], *templates)
        if self._has(0.3):
            self._add(None, "shop", values.labels(1) * self.n_rows, None, "{status}", "{shop} {id}", "app id")
        if self._has(0.3):  # some id of the business's own, whose name says nothing
            of = values.pick([visits, np.arange(self.n_rows)])
            n_values = int(values.log_uniform(3, of.max() + 4))
            name = values.pick(["promo", "tracking", "batch", "query", "payment", "shipment", *values.words(3)])
            self._add(
                None,
                "shop",
                values.ids(n_values, ""),
                self.rng.integers(0, n_values, of.max() + 1)[of],
                f"{name} {{id}}",
            )

    def _add_own_columns(self) -> None:
        """Add the many columns of a wide export, which sort its visits, items, users or rows under words of its own."""
        values = self.values
        groups = {"shop": self.events.visits, "item": self.events.items, "value": np.arange(self.n_rows)}
        groups |= {"user": self.events.users} if "user" in self.columns else {}
        for word in values.words(int(self.rng.integers(2, 9))):
            place = values.pick(list(groups))
            most = min(20, groups[place].max() // 4 + 2)
            templates = (word, word, f"{word} {{id}}", f"{word} {{name}}", f"{word} {{status}}")
            self._add_label(place, groups[place], most, *templates)

    def _add_dump_columns(self) -> None:
        """Add the numbers that a database keeps beside its events: each user's own store, and running counts."""
        values = self.values
        users, _, visits, seconds = self.events
        for how_common, most in ((0.6, 40), (0.15, 150)):
            if values.happens(how_common):
                n_stores = int(values.log_uniform(3, max(min(most, users.max() / 5), 4)))
                stores = values.skewed(n_stores, users.max() + 1, values.pick([0, 0, 0.7]))[users]
                ids = values.ids(n_stores, "", "dense" if values.happens(0.6) else None)
                self._add(None, "shop", ids, stores, "{shop} {id}", "{shop}", "{city} {id}", "{segment} {id}")
        events = pl.DataFrame({"user": users, "visit": visits, "day": seconds // 86_400, "second": seconds})
        place = pl.col("second").rank("ordinal")
        counts = (place.over("user"), place.over(values.pick([["visit"], ["user", "day"]])))
        for count in counts:
            if values.happens(0.4):
                numbers = events.select(count - values.pick([0, 0, 1])).to_series()
                self._add(None, "value", list(map(str, numbers)), None, "{line}")
        if "row" not in self.columns and "user" in self.columns and values.happens(0.3):
            self._add("row", "row", values.ids(self.n_rows, "", "dense"), None, "id", "{row} {id}")

    def _drop_items(self) -> None:
        """Leave a table that is no log: the lines without their items, or a row for each order or each customer."""
        values = self.values
        table = values.pick_weighted(lines=2, orders=1, customers=1.5 * ("user" in self.columns))
        places = ("user",) if table == "customers" else ("row", "order", "time", "user", "shop", "value")
        keys = {"lines": np.arange(self.n_rows), "orders": self.events.visits, "customers": self.events.users}[table]
        rows = np.sort(np.unique(keys, return_index=True)[1])
        if table == "customers":
            self._add_label("user", keys, 30, "{city}", "{segment}", *values.words(2))
            for _ in range(self.rng.integers(0, 4)):
                self._add_measure("user", keys)
        kept = {key: column for key, column in self.columns.items() if column.place in places}
        self.columns = {key: column._replace(cells=column.cells[rows]) for key, column in kept.items()}

    def _add_measure(self, place: str, of: np.ndarray) -> None:
        """Add whole numbers that measure something, under a word of the business's own."""
        mean = self.values.log_uniform(3, 3000)
        sizes = self.rng.gamma(shape := self.values.pick([1, 3, 20]), mean / shape, of.max() + 1)
        word = self.values.words(1)[0]
        templates = (word, f"{{total}} {word}", f"{{quantity}} {word}")
        self._add(None, place, self.values.amounts(sizes, "whole"), of, *templates)

    def _blank_some_items(self) -> None:
        """Leave some events without an item, as a tracker's views of other pages are."""
        is_blank = self.rng.random(self.n_rows) < self.rng.uniform(0.05, 0.65)
        is_blank[:4] = False
        for column in self.columns.values():
            if column.place == "item":
                column.cells[is_blank] = None

    def _blank_later_lines(self) -> None:
        """Write an order's customer on its first line alone."""
        is_later = ~pl.Series(self.events.visits).is_first_distinct().to_numpy()
        for column in self.columns.values():
            if column.place in ("user", "shop"):
                column.cells[is_later] = None

    def _gather_baskets(self, shape: str) -> str:
        """Leave one row for each visit, with its items in one cell or in a column each. Return the separator."""
        values = self.values
        item = self.columns["item"]
        rows = pl.DataFrame({"visit": self.events.visits}).with_row_index().group_by("visit", maintain_order=True)
        baskets = rows.agg("index")["index"].to_list()
        lists = [[cell.replace(",", "") for cell in item.cells[basket]] for basket in baskets]
        places: tuple[str, ...] = ("user", "order", "time", "shop") if shape == "cells" else ("user", "order", "time")
        places = () if values.happens(0.4 if shape == "baskets" else 0.1) else places
        kept = {
            key: one
            for key, one in self.columns.items()
            if one.place in places and (shape == "cells" or not key.isdecimal())
        }
        self.columns = {
            key: one._replace(cells=one.cells[[basket[0] for basket in baskets]]) for key, one in kept.items()
        }
        self.no_user = self.no_user if "user" in self.columns else ()
        if shape == "baskets":
            stem = self.kind.name("{item}", "item")
            for n in range(max(map(len, lists))):
                cells = np.array([own[n] if n < len(own) else None for own in lists], object)
                self.columns["item" if n == 0 else f"item {n}"] = Column("item", f"{stem}{n + 1}", cells)
            return ""
        has_codes = all(any(map(str.isdigit, cell)) and " " not in cell for cell in item.cells)
        separator = values.pick([",", ",", ", ", ", ", "|", ";", "[]", *[" "] * 2 * has_codes])
        joined = [str(own) if separator == "[]" else separator.join(own) for own in lists]
        self._add(
            "item",
            "item",
            joined,
            None,
            "{item}",
            "{item} {id}",
            "items",
            "products",
            "{item} list",
            "basket",
            "history",
            "item ids",
            "{item} {name}",
            "items purchased",
        )
        return "" if separator == "[]" else separator.strip() or " "

    def _ordered_keys(self, shape: str) -> list[str]:
        """Return the columns in the file's order. With no header, people keep closer to the custom of users first."""
        values = self.values
        is_item_first = values.happens(0.4 if self.is_amazon else 0.04 if self.kind.header == "absent" else 0.2)
        places = list(
            values.pick(
                ITEM_FIRST if is_item_first else PLACES if self.family == "sales" else (*PLACES, *PLACES[1:2] * 8)
            )
        )
        if shape == "baskets":
            places.append(places.pop(places.index("item")))
        keys = sorted(self.columns, key=lambda key: places.index(self.columns[key].place))
        if shape == "baskets":
            return keys
        if values.happens((0.05 if self.kind.header == "absent" else 0.12) * (5 if self.is_large else 1)):
            return [keys[n] for n in self.rng.permutation(len(keys))]
        if "title" in keys and values.happens(0.25):  # the title stands before the id
            keys.insert(keys.index("item"), keys.pop(keys.index("title")))
        if "name" in keys and "user" in keys and values.happens(0.25):
            keys.insert(keys.index("user"), keys.pop(keys.index("name")))
        if values.happens(0.3):  # as a join leaves them: the log's own columns, and then what was joined to it
            return sorted(
                keys, key=lambda key: key not in ("user", "item") and self.columns[key].place in ("user", "item")
            )
        jitter = self.rng.normal(0, values.pick([0, 0, 0.5]), len(keys))
        return [keys[n] for n in np.argsort(np.arange(len(keys)) + jitter)]
