import numpy as np
import polars as pl
import pytest

from recpfn import DataError, read_items
from recpfn.ingest.embeddings import read_embeddings
from recpfn.text import encoder, neural_encoder

ITEMS = read_items({"a": "Mug", "b": "Pot"})


def test_titles_are_encoded_once_and_then_read_from_disk(monkeypatch):
    titles = ["Green tea bags", "Cordless drill", "Loose leaf green tea"]
    first = encoder.encode(titles)
    assert first.shape == (3, 384) and first[0] @ first[2] > first[0] @ first[1] + 0.3
    monkeypatch.setattr(neural_encoder, "load_encoder", lambda *_: pytest.fail("encoded again"))
    assert np.array_equal(encoder.encode(titles[::-1]), first[::-1])


def test_exact_vectors_serve_a_quick_call_but_not_the_reverse(monkeypatch):
    exact = encoder.encode(["Walnut desk"], exact=True)
    encoder.encode(["Oak shelf"])
    monkeypatch.setattr(neural_encoder, "load_encoder", lambda *_: 1 / 0)
    assert np.array_equal(encoder.encode(["Walnut desk"]), exact)
    with pytest.raises(ZeroDivisionError):
        encoder.encode(["Oak shelf"], exact=True)


def test_an_encoder_that_cannot_be_loaded_is_named(tmp_path):
    with pytest.raises(DataError, match="could not be loaded"):
        encoder.encode(["Mug"], str(tmp_path))


@pytest.mark.parametrize(
    "given",
    [
        {"a": [1, 2], "b": [3, 4]},
        np.array([[1, 2], [3, 4]]),
        pl.DataFrame({"item_id": ["a", "b"], "vector": [[1, 2], [3, 4]]}),
        pl.DataFrame({"sku": ["a", "b"], "x": ["1", "3"], "y": [2, 4]}),
    ],
)
def test_embeddings_in_every_form(given):
    ids, rows = read_embeddings(given, ITEMS)
    assert (ids.to_list(), rows.tolist()) == (["a", "b"], [[1, 2], [3, 4]])


@pytest.mark.parametrize(
    ("given", "message"),
    [({"a": [1, 2], "b": [3]}, "one width"), (np.ones((3, 2)), "2 items"), ({"a": [1, np.nan]}, "'a' holds a missing")],
)
def test_faulty_embeddings_are_refused(given, message):
    with pytest.raises(DataError, match=message):
        read_embeddings(given, ITEMS)
