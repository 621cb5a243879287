"""No value in any place of a request gives a 500, or harms later requests."""

import json

import pytest
from served import client_of, items

EXTREMES = [1e-320, 1e308, -1e308, 10**400, 10**20, float("nan"), "\ud800", "\0", "1e999", "9" * 200, [[[]]], None]
RULES = {
    "where": {"price": {"<": 3}, "shelf": "s1"},
    "boost": [[{"shelf": "s1"}, 2]],
    "promote": [[{"shelf": "s2"}, 0.5]],
    "pin": {"i4": 1},
    "deny": ["i2"],
    "cap": {"shelf": 2},
    "maximise": ["price", 0.5],
    "explore": 0.1,
    "diversity": 0.1,
}
ASKING = {"user_id": "u1", "k": 2, "at": 1.8e9, "within": 86_400, "target": None}
EVENT = {"id": 1, "user_id": "u1", "item_id": "i1", "timestamp": 1.7e9, "event_type": "view", "order_id": "o"}
REQUESTS = [
    ("/recommend", ASKING | {"after": ["i1"]}),
    ("/recommend", {"user_id": "u1", "offset": 1, "min_score": 0.0} | RULES),
    ("/groups", {"user_id": "u1", "by": "shelf", "per_group": 2}),
    ("/rerank", {"user_id": "u1", "found": {"i1": 1.0, "i2": -1e308}, "personal": 0.5}),
    ("/audience", {"item_id": "i1", "within": 86_400, "at": 1.8e9, "min_score": 0.1}),
    ("/explain", {"history": ["i1"], "suggestion": "i2"}),
    ("/placements/home", {"user_id": "u1", "at": 1.8e9, "where": {"price": {"<": "now-1d"}}, "offset": 1}),
    *(
        ("/console/page", {"placement": "home", "rules": [{"slot": "home", "rule": rule, "value": value}]})
        for rule, value in RULES.items()
    ),
    ("/events", {"events": [EVENT | {"quantity": 1, "price": 1, "rating": 1, "columns": {"a": 1}, "answer_id": "a"}]}),
    ("/items", {"items": [{"item_id": "i1", "columns": {"price": 1, "tags": ["a"]}}]}),
    ("/users", {"users": [{"user_id": "u1", "columns": {"age": 1}}]}),
]


def variations(value):
    """Each copy of a JSON value in which one leaf is extreme, or one key is."""
    if isinstance(value, dict):
        for key, part in value.items():
            yield from (value | {key: varied} for varied in variations(part))
        if len(value) == 1:
            yield from ({key: part} for key in EXTREMES if isinstance(key, str))
    elif isinstance(value, list):
        for place, part in enumerate(value):
            yield from ([*value[:place], varied, *value[place + 1 :]] for varied in variations(part))
    else:
        yield from EXTREMES


@pytest.mark.filterwarnings("ignore")
def test_extreme_numbers_and_broken_text(shop, tmp_path, monkeypatch):
    monkeypatch.setattr("recpfn.serving.journal.refreshing.NEW_ITEMS", 3600)
    (tmp_path / "site.toml").write_text('[slots.home]\nquestion = "for_you"\nk = 2\n')
    failures = []
    with client_of(shop, placements=tmp_path / "site.toml", keep_answers=3600) as client:
        client.post("/items", json={"items": [{"item_id": f"i{n}", "columns": {"price": n}} for n in range(40)]})
        for path, body in REQUESTS:
            assert client.post(path, json=body).is_success, path
            for text in map(json.dumps, variations(body)):
                try:
                    reply = client.post(path, content=text, headers={"Content-Type": "application/json"})
                    assert (
                        reply.status_code < 500 and '"score":NaN' not in reply.text and '"score":Inf' not in reply.text
                    )
                except Exception as error:
                    failures.append(f"{path} {text:.300}: {error!r:.200}")
        assert not failures, "\n".join(failures)
        assert client.post("/refresh").status_code == 204 and client.get("/health").json()["status"] == "ok"
        assert items(client, user_id="u1", where={"price": {"<": 30}}) and client.get("/experiments").is_success
