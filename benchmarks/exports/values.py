"""Made-up ids, names, titles, amounts and dates, as text."""

import uuid
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

import numpy as np

LETTERS = {"latin": ("bcdfghklmnprstvz", "aeiou"), "cyrillic": ("бвгдзклмнпрстх", "аеиоу")}
DATE_LAYOUTS = ("%Y-%m-%d", "%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d-%b-%y", "%b %d, %Y", "%Y%m%d")
TIME_LAYOUTS = ("%Y-%m-%d %H:%M:%S", "%Y-%m-%dT%H:%M:%SZ", "%m/%d/%Y %H:%M", "%d.%m.%Y %H:%M", "epoch", "epoch", "ms")
PREFIXES = {
    "person": ("C", "U", "CUST", "user_", "u", "K", "M", "CL-", "A", ""),
    "item": ("P", "SKU-", "item_", "i", "PROD", "A", "B", "M", "T", "C", ""),
    "order": ("ORD-", "INV", "SO", "T", "O", "#", "TXN", "B-", "R", "C", "P-"),
}


class Values:
    """A source of random choices, and of values in one script."""

    def __init__(self, rng: np.random.Generator, script: str) -> None:
        self.rng = rng
        self.script = script

    def happens(self, probability: float) -> bool:
        return self.rng.random() < probability

    def pick(self, choices: Sequence[Any]) -> Any:
        return choices[int(self.rng.integers(len(choices)))]

    def pick_weighted(self, **weights: float) -> str:
        shares = np.array(list(weights.values())) / sum(weights.values())
        return list(weights)[self.rng.choice(len(shares), p=shares)]

    def log_uniform(self, low: float, high: float) -> float:
        return float(np.exp(self.rng.uniform(np.log(low), np.log(high))))

    def skewed(self, n_values: int, size: int, exponent: float) -> np.ndarray:
        """Draw numbers under `n_values` by a power law."""
        shares = np.arange(1.0, n_values + 1) ** -exponent
        return self.rng.choice(n_values, size, p=shares / shares.sum())

    def words(self, n: int, script: str | None = None) -> list[str]:
        script = script or self.script
        draws = self.rng.integers(0, 3000, (n, 5)).tolist()
        if script == "han":
            return ["".join(chr(0x4E00 + draw) for draw in own[: 2 + own[4] % 2]) for own in draws]
        syllables = [first + second for first in LETTERS[script][0] for second in LETTERS[script][1]]
        return ["".join(syllables[draw % len(syllables)] for draw in own[: 2 + own[4] % 3]) for own in draws]

    def labels(self, n: int) -> list[str]:
        """Return the names of categories, towns and the like."""
        style = self.pick_weighted(word=6, phrase=2, number=2, code=0.7)
        if style in ("number", "code"):
            return self.ids(
                n, "", "dense" if style == "number" and self.happens(0.7) else "sparse" if style == "number" else style
            )
        return self.titles(n, 1 if style == "word" else 3)

    def people(self, n: int) -> list[str]:
        style = self.pick_weighted(full=6, first=1.5, login=1.5, company=1.5, comma=0.4)
        pairs = zip(self.words(n), self.words(n), strict=True)
        layouts = {"full": "{0} {1}", "first": "{0}", "login": "{2}{3}", "company": "{0} {1} & Co", "comma": "{0}, {1}"}
        layout = "{0}" if self.script == "han" else layouts[style]
        return [layout.format(a.title(), b.title(), a, (len(a) * n) % 99 if len(b) > 5 else "") for a, b in pairs]

    def emails(self, n: int) -> list[str]:
        return [f"{word}{number}@example.com" for number, word in enumerate(self.words(n, "latin"))]

    def ip_addresses(self, n: int) -> list[str]:
        return [f"10.{n >> 16}.{n >> 8 & 255}.{n & 255}" for n in self.rng.choice(2**24, n, replace=False).tolist()]

    def phone_numbers(self, n: int) -> list[str]:
        layout = self.pick(["{}", "0{}", "+1{}", "+44 {}", "555-{}"])
        return [layout.format(10**8 + number) for number in self.rng.choice(9 * 10**8, n, replace=False).tolist()]

    def titles(self, n: int, most_words: int | None = None) -> list[str]:
        """Return titles. Some shops put a size or a list of keywords after commas."""
        style = "plain" if most_words else self.pick_weighted(plain=7, year=1, size=1, keywords=0.8, some_commas=1)
        most_words = most_words or self.pick([1, 2, 2, 3, 3, 5, 9])
        case = self.pick([str.title, str.capitalize, str.capitalize, str.lower, str.upper])
        common = self.words(max(6, n // 4))
        draws = self.rng.integers(0, len(common), (n, 12)).tolist()
        titles = []
        for word, own in zip(self.words(n), draws, strict=True):
            title = case(" ".join([word, *(common[draw] for draw in own[: own[-1] % most_words])]))
            if style == "year":
                title += f" ({1950 + own[-2] % 70})"
            elif style == "size":
                title += f", {38 + 2 * (own[-2] % 6)}" * (own[-3] % 4 > 0)
            elif style == "keywords" or (style == "some_commas" and own[-2] % 4 == 0):
                title += "".join(
                    f", {common[draw % 9 % len(common)]} {word[:2] * (draw % 2)}".rstrip()
                    for draw in own[5 : 6 + own[-3] % 5]
                )
            titles.append(title)
        return titles

    def sentences(self, n: int) -> list[str]:
        vocabulary = [word + self.pick(["", "", "", "", ",", "."]) for word in self.words(50)]
        longest = self.pick([6, 20, 60])
        lengths = self.rng.integers(2, longest, n).tolist()
        draws = self.rng.integers(0, 50, (n, longest)).tolist()
        return [" ".join(vocabulary[draw] for draw in own[:length]) for own, length in zip(draws, lengths, strict=True)]

    def ids(self, n: int, of: str, style: str | None = None) -> list[str]:
        """Return different ids. `of` is person, item, order or nothing, and may show in a prefix."""
        style = style or self.pick_weighted(
            dense=3, offset=2, sparse=3, code=4, letters=1, hash=1.5, long=0.7, amazon=0.5 * (of == "item")
        )
        numbers = np.arange(n) + self.pick([0, 1, 1, 1])
        if of in ("person", "item") and self.happens(0.4):  # not all who have a number are in the log
            numbers = self.rng.geometric(self.rng.uniform(0.2, 0.95), n).cumsum()
        if style == "offset":
            numbers = numbers + self.pick([100, 1000, 2000, 10_000, 500_000, int(self.log_uniform(20, 1e8))])
        elif style in ("sparse", "long", "amazon", "letters"):
            gaps = self.rng.geometric(1 / self.log_uniform(1.5, 3000), n).cumsum()
            numbers = gaps + (int(self.log_uniform(1e8, 1e13)) if style == "long" else self.pick([0, 0, 10**5]))
        if style == "hash":
            hashes = [uuid.UUID(bytes=self.rng.bytes(16)) for _ in range(n)]
            length = self.pick([8, 16, 32, 36])
            return [str(one) if length == 36 else one.hex[:length] for one in hashes]
        if style == "amazon":
            return [f"B0{number * 7919 % 16**8:08X}" for number in numbers]
        if style == "letters":
            tail = self.pick(["-{}", "{}", "-{}", "_{}", "{:.0}"])
            return [
                word[:5].upper() + tail.format(str(number))
                for word, number in zip(self.words(n, "latin"), numbers, strict=True)
            ]
        if style == "code":
            prefix = self.pick(PREFIXES[of]) if of and self.happens(0.7) else self.words(1, "latin")[0][:2].upper()
            width = self.pick([1, 3, 4, 6])
            return [f"{prefix}{number:0{width}}" for number in numbers + self.pick([0, 0, 1000])]
        return list(map(str, numbers))

    def amounts(self, amounts: np.ndarray, currency: str) -> list[str]:
        if currency in ("whole", "round"):
            return [str(round(amount) * (1 if currency == "whole" else 100)) for amount in amounts.tolist()]
        written = [f"{'$' * (currency == 'dollar')}{amount:.2f}" for amount in amounts.tolist()]
        return [text.replace(".", ",") for text in written] if currency == "comma" else written


def write_times(seconds: np.ndarray, layout: str) -> list[str]:
    if layout in ("epoch", "ms"):
        return [str(int(second) * (1000 if layout == "ms" else 1)) for second in seconds.tolist()]
    written = {second: f"{datetime.fromtimestamp(second, UTC):{layout}}" for second in set(seconds.tolist())}
    return [written[second] for second in seconds.tolist()]
