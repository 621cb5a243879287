"""Asking a service."""

from fastapi.testclient import TestClient

from recpfn.serving.app import create_app


def client_of(folder, **options):
    return TestClient(create_app(folder, **options), "http://127.0.0.1:8000")


def items(client, **question):
    response = client.post("/recommend", json=question)
    assert response.status_code == 200, response.text
    return [item["item_id"] for item in response.json()["items"]]


def send(client, user, item, key="1", **more):
    return client.post("/events", json={"events": [{"id": key, "user_id": user, "item_id": item} | more]}).json()
