import { beginTurn, byId, call, element } from "./client.js";

const QUESTIONS = {
  for_you: "What this customer may want next",
  again: "What is due again",
  cart: "What the cart lacks",
  trending: "What sells now",
  next: "What follows the item",
  similar: "Alternatives to the item",
  together: "What goes with the item",
};
const blank = () => ({ user: null, item: null, cart: new Map(), rule: {} });
let state = blank();
let slots = {};

const title = (item) => item.title ?? item.item_id;
const name = (item) => element("bdi", [title(item)], { title: item.item_id });
const quiet = (text) => element("p", [text], { className: "quiet" });
const when = (seconds) => new Date(1000 * seconds).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });

// The second click of a double click would land on whatever has taken the button's place.
function button(label, item, act) {
  const onclick = (event) => event.detail < 2 && act();
  return element("button", [label], { onclick, ariaLabel: `${label}: ${title(item)}` });
}

function row(item, ...buttons) {
  const picture = item.picture ? [element("img", [], { src: item.picture, alt: "", loading: "lazy" })] : [];
  const id = item.title ? [" ", element("bdi", [item.item_id], { className: "quiet" })] : [];
  const text = element("div", [name(item), ...id, ...(item.sentence ? [quiet(item.sentence)] : [])]);
  return element("li", [...picture, text, ...buttons]);
}

function choices(item) {
  const view = button("View", item, () => change({ item }));
  const add = button("Add", item, () => change({ cart: state.cart.set(item.item_id, item) }));
  view.dataset.view = add.dataset.add = item.item_id;
  return [view, add];
}

function markChoices() {
  for (const own of document.querySelectorAll("[data-view]")) own.ariaPressed = own.dataset.view === state.item?.item_id;
  for (const own of document.querySelectorAll("[data-add]")) own.ariaPressed = state.cart.has(own.dataset.add);
}

// If the focus is in what is replaced, it moves to `refuge`.
function replace(parent, children, refuge) {
  const hadFocus = parent.contains(document.activeElement);
  parent.replaceChildren(...children);
  if (hadFocus) refuge.focus({ preventScroll: true });
  markChoices();
}

function fail(error) {
  const needsToken = error.status === 401 || error.status === 403;
  beginTurn("lists");
  for (const id of ["lists", "found"]) byId(id).replaceChildren();
  byId("freshness").textContent = "";
  byId("problem").textContent = error.message;
  byId("trouble").hidden = false;
  byId("retry").hidden = needsToken;
  byId("access").hidden = !needsToken;
  byId("main").hidden = byId("bar").hidden = true;
  byId(needsToken ? "token" : "retry").focus();
}

async function start() {
  try {
    const about = await call("console/overview");
    const facts = [`${about.users.toLocaleString()} customers and ${about.items.toLocaleString()} items.`];
    if (about.latest_event) facts.push(`Latest event in the model: ${when(about.latest_event)}.`);
    if (about.refreshed) facts.push(`Refreshed ${when(about.refreshed)}.`);
    facts.push(`${about.pending.toLocaleString()} changes wait for the next refresh.`);
    if (about.problems.length) facts.push(`Something has failed: ${about.problems.join(", ")}.`);
    byId("freshness").textContent = facts.join(" ");
    byId("column").replaceChildren(...about.columns.map((column) => new Option(column)));
    byId("rules").hidden = !about.columns.length;
    slots = about.slots;
  } catch (error) {
    return fail(error);
  }
  const wasWaiting = !byId("trouble").hidden;
  byId("trouble").hidden = byId("access").hidden = true;
  byId("main").hidden = byId("bar").hidden = false;
  if (wasWaiting) byId("user").focus();
  byId("lists").replaceChildren(...[...Object.entries(slots), [null, "trending"]].map(section), element("div"));
  search();
  change({});
  showExperiments(byId("lists").lastChild);
}

function section([slot, question]) {
  const heading = element("h2", [slot?.replaceAll("_", " ").replace(/^./, (c) => c.toUpperCase()) ?? "Trending"], { tabIndex: -1 });
  const node = element("section", [heading, quiet(QUESTIONS[question]), element("ol", [], { className: "items" })]);
  return Object.assign(node, { placement: slot, question });
}

async function showExperiments(parent) {
  const found = await call("experiments").catch(() => ({ experiments: [] }));
  parent.append(...found.experiments.flatMap((own) => [element("h2", [`Experiment ${own.name}`]), element("p", [own.verdict])]));
}

function change(changes) {
  Object.assign(state, changes);
  const parts = [state.user === null ? "A stranger" : `Customer ${state.user}`];
  if (state.item) parts.push(`viewing ${title(state.item).slice(0, 60)}`);
  if (state.cart.size) parts.push(`${state.cart.size} in the cart`);
  if (Object.keys(state.rule).length) parts.push("with a rule on trial");
  byId("chosen").textContent = parts.join(", ");
  const remover = (item) => button("Remove", item, () => state.cart.delete(item.item_id) && change({}));
  replace(byId("cart"), [...state.cart.values()].map((item) => row(item, remover(item))), byId("cart-heading"));
  const isCurrent = beginTurn("lists");
  for (const node of byId("lists").querySelectorAll("section")) fill(node, isCurrent);
}

async function fill(node, isCurrent) {
  const [heading, , list] = node.children;
  const needs = { cart: !state.cart.size && "Add an item to the cart.", again: state.user === null && "Look up a customer." };
  const isAboutItem = ["next", "similar", "together"].includes(node.question);
  let note = isAboutItem ? !state.item && "View an item." : needs[node.question];
  let items = [];
  node.ariaBusy = true;
  if (!note) {
    const visitor = { user_id: state.user, item_id: state.item?.item_id, cart: [...state.cart.keys()] };
    try {
      items = await call("console/preview", { slot: node.placement, ...visitor, ...state.rule });
    } catch (error) {
      if (error.status !== 422) return isCurrent() && fail(error);
      note = error.message;
    }
  }
  if (!isCurrent()) return;
  list.dataset.empty = note || "Nothing to show.";
  replace(list, items.map((item) => row(item, ...choices(item))), heading);
  node.ariaBusy = false;
}

async function search() {
  const isCurrent = beginTurn("search");
  try {
    const items = await call(`items?${new URLSearchParams({ q: byId("search").value, limit: 5 })}`);
    const shown = [...byId("found").querySelectorAll("[data-view]")].map((own) => own.dataset.view);
    if (!isCurrent() || String(shown) === String(items.map((item) => item.item_id))) return; // which keeps the focus
    replace(byId("found"), items.map((item) => row(item, ...choices(item))), byId("search"));
  } catch (error) {
    fail(error);
  }
}

async function lookUp() {
  const user = byId("user").value.trim() || null;
  const isCurrent = beginTurn("customer");
  try {
    const found = user === null ? null : await call("console/customer", { user_id: user });
    if (!isCurrent()) return;
    const known = `${found?.events.toLocaleString()} events. The latest:`;
    byId("about").textContent = found === null ? "" : found.events ? known : "Not known, so they are treated as a stranger.";
    byId("history").replaceChildren(...(found?.latest ?? []).slice(0, 5).map((item) => element("li", [name(item)])));
    change({ user });
  } catch (error) {
    fail(error);
  }
}

function tryRule() {
  const [action, column, operator, value] = ["action", "column", "operator", "value"].map((id) => byId(id).value);
  const filter = { [column]: { [operator]: value } };
  const written = `{ ${JSON.stringify(column)} = { "${operator}" = ${JSON.stringify(value)} } }`;
  byId("toml").textContent = action === "where" ? `where = ${written}` : `boost = [{ where = ${written}, factor = ${action} }]`;
  byId("keeping").hidden = false;
  change({ rule: action === "where" ? { where: filter } : { boost: [[filter, Number(action)]] } });
}

function dropRule() {
  byId("keeping").hidden = true;
  change({ rule: {} });
}

for (const [id, act] of Object.entries({ access: start, lookup: lookUp, rule: tryRule })) {
  byId(id).onsubmit = (event) => {
    event.preventDefault();
    act();
  };
}
byId("search").oninput = search;
byId("retry").onclick = start;
byId("unrule").onclick = dropRule;
byId("reset").onclick = () => {
  state = blank();
  for (const id of ["user", "search", "value"]) byId(id).value = "";
  byId("keeping").hidden = true;
  lookUp();
  search();
};
start();
