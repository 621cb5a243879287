// Titles and ids are the shop's text. They reach the page as text nodes alone.
const byId = (id) => document.getElementById(id);
const chosen = [];
const latest = {};

function element(tag, children, properties = {}) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

const name = (item) => element("bdi", [item.title ?? item.item_id], { title: item.item_id });
const button = (label, onclick) => element("button", [label], { onclick });
const historyIds = () => chosen.map((item) => item.item_id);

// Resolves to null if the call failed, or if a later one of its kind has overtaken it.
async function call(kind, path, body) {
  const turn = (latest[kind] = Symbol());
  const headers = { "Content-Type": "application/json" };
  if (byId("token").value) headers.Authorization = `Bearer ${byId("token").value}`;
  try {
    const response = await fetch(path, { method: body ? "POST" : "GET", headers, body: body && JSON.stringify(body) });
    const content = await response.json();
    if (response.status === 401) byId("access").hidden = false;
    if (!response.ok) throw new Error(content.detail);
    byId("problem").textContent = "";
    return latest[kind] === turn ? content : null;
  } catch (error) {
    byId("problem").textContent = error.message;
    return null;
  }
}

async function search() {
  const items = await call("search", `items?${new URLSearchParams({ q: byId("search").value })}`);
  if (items) byId("found").replaceChildren(...items.map((item) => element("li", [name(item), adder(item)])));
}

function adder(item) {
  return button("Add", () => {
    chosen.push(item);
    suggest();
  });
}

async function suggest() {
  const remover = (place) =>
    button("Remove", () => {
      chosen.splice(place, 1);
      suggest();
    });
  byId("history").replaceChildren(...chosen.map((item, place) => element("li", [name(item), remover(place)])));
  const answer = await call("suggest", "recommend", { history: historyIds() });
  const row = (item) => element("li", [name(item), button("Why?", (event) => why(item, event.target)), adder(item)]);
  if (answer) byId("suggestions").replaceChildren(...answer.items.map(row));
}

async function why(item, pressed) {
  const reasons = await call("why", "explain", { history: historyIds(), suggestion: item.item_id });
  if (!reasons) return;
  const lines = reasons.users ? [[`${reasons.users} people chose it.`]] : [];
  for (const link of reasons.links.slice(0, 5)) {
    if (link.soon_after) lines.push([`${link.soon_after} chose it soon after `, name(link)]);
    else if (link.both) lines.push([`${link.both} chose both it and `, name(link)]);
    else lines.push(["Its title resembles ", name(link)]);
  }
  for (const pattern of reasons.patterns.slice(0, 3)) {
    lines.push([`${pattern.users} went`, ...pattern.items.flatMap((step, n) => [n ? " → " : " ", name(step)])]);
  }
  if (!lines.length) lines.push(["No pattern that five or more people share speaks for it."]);
  pressed.parentNode.append(element("ul", lines.map((line) => element("li", line)), { className: "why" }));
  pressed.remove();
}

const start = () => Promise.all([search(), suggest()]);
byId("search").oninput = search;
byId("token").onchange = start;
start();
