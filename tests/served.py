"""Asking a service."""

import asyncio
import hmac
import json
import uuid
from pathlib import Path

import psycopg
from fastapi.testclient import TestClient

from recpfn.serving.http.app import create_app
from recpfn.serving.journal.refresh import refresh_folder

ORIGIN = "https://shop.example"


def client_of(folder, **options):
    """It sends the folder's own token, if the service has made one."""
    return TestClient(create_app(folder, **options), "http://127.0.0.1:8000", headers=authorization_for(folder))


def authorization_for(folder):
    path = Path(folder, "token")
    return {"Authorization": f"Bearer {path.read_text().strip()}"} if path.exists() else {}


def items(client, **question):
    response = client.post("/recommend", json=question)
    assert response.status_code == 200, response.text
    return [item["item_id"] for item in response.json()["items"]]


def send(client, user, item, key="1", **more):
    return client.post("/events", json={"events": [{"id": key, "user_id": user, "item_id": item} | more]}).json()


async def refresh_in_a_thread(options, readapts, warmup):
    await asyncio.to_thread(refresh_folder, options.folder, options.device, readapts, options.store, warmup)


def execute(url, statement):
    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute(statement)


def new_database(postgres, options=""):
    name = f"d{uuid.uuid4().hex}"
    execute(postgres.url, f"CREATE DATABASE {name} {options}")
    return postgres.url.removesuffix("postgres") + name


def signed_customer(folder, user):
    """As the manual has a shop's server sign."""
    key = Path(folder, "signing-key").read_text().strip()
    return {"id": user, "signature": hmac.new(key.encode(), f"customer:{user}".encode(), "sha256").hexdigest()}


class Browser:
    """Calls the storefront's routes as the script does, with no token."""

    def __init__(self, client, visitor=None, origin=ORIGIN, address="", agent="Mozilla/5.0", prefix=""):
        self.client, self.visitor, self.prefix = client, visitor, prefix
        self.headers = {"Origin": origin, "X-Forwarded-For": address, "User-Agent": agent, "Authorization": ""}

    def post(self, path, body):
        return self.client.post(f"{self.prefix}/storefront/{path}", content=json.dumps(body), headers=self.headers)

    def as_guest(self):
        self.visitor = self.post("guests", {}).json()
        return self

    def place(self, name, **view):
        return self.post(f"placements/{name}", {"visitor": self.visitor, **view})

    def items(self, name, **view):
        return [item["item_id"] for item in self.place(name, **view).json()["slots"][name]["items"]]

    def send(self, *item_ids, **more):
        events = [{"id": uuid.uuid4().hex, "type": "view", "item_id": item} | more for item in item_ids]
        return self.post("events", {"visitor": self.visitor, "events": events})
