// The console's state, and the lists that follow from it.
import { beginTurn, byId, call, element } from "./client.js";
import { setUpForm } from "./rules.js";
import { showExperiments, showFreshness } from "./status.js";

const QUESTIONS = {
  for_you: "What this customer may want next.",
  again: "What is due again.",
  cart: "What the cart lacks.",
  search: "A search's results, in this customer's order.",
  groups: "Rows of this customer's best groups.",
  trending: "What sells now.",
  next: "What follows the item.",
  similar: "Alternatives to the item.",
  together: "What goes with the item.",
};
const NEEDS = { item_id: "Open an item's page.", cart: "Add an item to the cart.", found: "Search for something." };
const FIRST_FOUND = 5;
const FRESHNESS_EVERY = 3000; // milliseconds
const EXPERIMENTS_EVERY = 15_000;
const PATIENCE = 10_000; // with a service that may have gone
const TRIAL = `trial of ${location.pathname}`; // the key of what a reload keeps

const blank = () => ({ user: null, item: null, history: [], cart: new Map(), found: null, rules: [], lengths: {}, limit: FIRST_FOUND });
const { page: pageAtReload, ...trialAtReload } = JSON.parse(sessionStorage.getItem(TRIAL) ?? "{}");
let state = { ...blank(), ...trialAtReload };
let about = null; // the service's latest overview
let isWaitingForService = false;

const title = (item) => item.title ?? item.item_id;
const name = (item) => element("bdi", [title(item)], { title: item.item_id });
const quiet = (text) => element("p", [text], { className: "quiet" });
const mark = (text) => element("mark", [text]);

// The second click of a double click would land on whatever has taken the button's place.
function button(label, subject, act) {
  const onclick = (event) => event.detail < 2 && act();
  return element("button", [label], { onclick, ariaLabel: `${label}: ${subject}` });
}

function row(item, buttons, note) {
  const text = element("div", [name(item)]);
  if (item.title) text.append(" ", element("bdi", [item.item_id], { className: "quiet" }));
  if (item.removed) text.append(" ", mark("removed"));
  if (item.arm) text.append(" ", mark(`from ${item.arm}`));
  if (note) text.append(" ", mark(note));
  if (item.group) text.append(quiet(`Row ${item.group_rank}: ${item.group}`));
  if (item.sentence) text.append(quiet(item.sentence));
  const picture = item.picture ? [element("img", [], { src: item.picture, alt: "", loading: "lazy" })] : [];
  return element("li", [...picture, text, element("span", buttons)]);
}

function choices(item) {
  const view = button("Open its page", title(item), () => openPageOf(item));
  const chose = button("Add to history", title(item), () => change({ history: [...state.history, item] }));
  const add = button("Add to cart", title(item), () => change({ cart: state.cart.set(item.item_id, item) }));
  view.dataset.view = add.dataset.add = item.item_id;
  return [view, chose, add];
}

async function openPageOf(item) {
  const pages = about.item_pages;
  if (pages.length && !pages.includes(byId("placement").value)) byId("placement").value = pages[0];
  await change({ item });
  goToLists();
}

function markChoices() {
  for (const node of document.querySelectorAll("[data-view]")) node.ariaPressed = node.dataset.view === state.item?.item_id;
  for (const node of document.querySelectorAll("[data-add]")) node.ariaPressed = state.cart.has(node.dataset.add);
}

// If the focus is in what is replaced, it moves to the same button among the new children, or else to `refuge`.
function replace(parent, children, refuge) {
  const focused = document.activeElement;
  const hadFocus = parent.contains(focused);
  parent.replaceChildren(...children);
  const twin = [...parent.querySelectorAll("button")].find((node) => node.ariaLabel && node.ariaLabel === focused.ariaLabel);
  if (hadFocus) (twin ?? refuge).focus({ preventScroll: true });
  markChoices();
}

// Lists that grow or shrink can push what has the keyboard's focus out of the window, or under the bar.
function keepFocusInView() {
  const focused = document.activeElement;
  const isPart = focused.matches("#lists, #controls, #bar *");
  if (focused.matches(":focus-visible") && !isPart) focused.scrollIntoView({ block: "nearest" });
}

// On a phone the lists are below the controls, so the view and the focus follow a choice there.
function goToLists() {
  const isStacked = byId("lists").getBoundingClientRect().left < byId("controls").getBoundingClientRect().right;
  if (!isStacked || !byId("controls").contains(document.activeElement)) return;
  byId("lists").focus({ preventScroll: true });
  byId("placement").parentElement.scrollIntoView();
}

function fail(error) {
  const needsToken = error.status === 401 || error.status === 403;
  isWaitingForService = !needsToken;
  beginTurn("lists");
  for (const id of ["lists", "found", "trends", "experiments"]) byId(id).replaceChildren();
  byId("freshness").textContent = "";
  byId("problem").textContent = error.message;
  byId("trouble").hidden = false;
  byId("retry").hidden = needsToken;
  byId("access").hidden = !needsToken;
  byId("main").hidden = byId("bar").hidden = true;
  byId(needsToken ? "token" : "retry").focus();
}

// Takes in an overview, and tells whether the placements have changed. The rules of slots that have gone are dropped.
function takeOverview(latest) {
  const hasChanged = latest.file_digest !== about?.file_digest;
  about = latest;
  showFreshness(about);
  if (!hasChanged) return false;
  const select = byId("placement");
  const chosen = select.value || pageAtReload;
  select.replaceChildren(...about.pages.map((page) => new Option(page, page, false, page === chosen)));
  state.rules = state.rules.filter((rule) => Object.hasOwn(about.slots, rule.slot));
  return true;
}

async function start() {
  try {
    takeOverview(await call("console/overview"));
  } catch (error) {
    return fail(error);
  }
  const wasWaiting = !byId("trouble").hidden;
  isWaitingForService = false;
  byId("trouble").hidden = byId("access").hidden = true;
  byId("main").hidden = byId("bar").hidden = false;
  if (wasWaiting) byId("user").focus();
  search();
  lookUp(); // which takes the customer from the form, so that the two agree after an outage
  showTrends();
  showExperiments();
}

// Notices when the service goes or comes back, when its placements change, and when it has refreshed.
async function watchService() {
  try {
    const refreshed = about?.refreshed;
    const latest = await call("console/overview", undefined, PATIENCE);
    if (isWaitingForService) return await start();
    if (takeOverview(latest)) change({});
    if (latest.refreshed !== refreshed) showTrends();
  } catch (error) {
    if (!isWaitingForService || error.status === 401) fail(error);
  }
}

async function keepWatching() {
  if (!document.hidden && (isWaitingForService || !byId("main").hidden)) await watchService();
  setTimeout(keepWatching, FRESHNESS_EVERY);
}

async function showTrends() {
  if (!byId("trends-length").validity.valid) return;
  const isCurrent = beginTurn("trends");
  try {
    const items = await call(`console/trends?k=${byId("trends-length").valueAsNumber}`);
    if (isCurrent()) replace(byId("trends"), items.map((item) => row(item, choices(item))), byId("trends-heading"));
  } catch (error) {
    fail(error);
  }
}

function describe() {
  const parts = [state.user === null ? "An anonymous visitor" : `Customer ${state.user}`];
  if (state.history.length) parts.push(`${state.history.length} added to the history`);
  if (state.item) parts.push(`viewing ${title(state.item).slice(0, 60)}`);
  if (state.cart.size) parts.push(`${state.cart.size} in the cart`);
  if (state.rules.length) parts.push(`${state.rules.length} ${state.rules.length > 1 ? "rules" : "rule"} on trial`);
  byId("chosen").textContent = parts.join(", ");
  const fromCart = (item) => button("Remove", title(item), () => state.cart.delete(item.item_id) && change({}));
  replace(byId("cart"), [...state.cart.values()].map((item) => row(item, [fromCart(item)])), byId("cart-heading"));
  const fromHistory = (item, n) => button("Remove", title(item), () => change({ history: state.history.toSpliced(n, 1) }));
  replace(byId("history"), state.history.map((item, n) => row(item, [fromHistory(item, n)])), byId("history-heading"));
}

function askForPage(rules) {
  return call("console/page", {
    placement: byId("placement").value,
    user_id: state.user,
    item_id: state.item?.item_id,
    history: state.history.map((item) => item.item_id),
    cart: state.cart.size ? [...state.cart.keys()] : null,
    found: state.found,
    lengths: state.lengths,
    rules: rules.map(({ slot, rule, value }) => ({ slot, rule, value })),
  });
}

async function change(changes) {
  Object.assign(state, changes);
  sessionStorage.setItem(TRIAL, JSON.stringify({ rules: state.rules, lengths: state.lengths, page: byId("placement").value }));
  describe();
  const isCurrent = beginTurn("lists");
  byId("lists").ariaBusy = true;
  try {
    const page = await askForPage(state.rules);
    if (!isCurrent()) return;
    const notInFile = state.rules.filter((rule, n) => page.rules[n].is_new);
    if (notInFile.length < state.rules.length) {
      byId("installed").textContent = "The rules that the placements file now has are no longer on trial.";
      return change({ rules: notInFile });
    }
    showPage(page);
  } catch (error) {
    if (!isCurrent()) return;
    if (error.status !== 422) return fail(error);
    const refusal = element("p", [error.message], { className: "refusal" });
    replace(byId("lists"), [refusal, element("ul", state.rules.map((rule) => ruleRow(rule)), { className: "items" })], byId("lists"));
  }
  byId("lists").ariaBusy = false;
  keepFocusInView();
}

// A rule joins the others only once the service has accepted it.
async function tryRule(section, promisedRule) {
  const refusal = section.querySelector(".refusal");
  try {
    const rule = { ...(await promisedRule), slot: section.dataset.name };
    const isNew = (await askForPage([...state.rules, rule])).rules.at(-1).is_new;
    refusal.textContent = isNew ? "" : "The slot has this rule already.";
    byId("installed").textContent = "";
    if (isNew) await change({ rules: [...state.rules, rule] });
  } catch (error) {
    if (error.status !== 422) return fail(error);
    refusal.textContent = error.message;
  }
}

function ruleRow(rule, notes = []) {
  const undo = button("Undo", rule.text, () => change({ rules: state.rules.filter((other) => other !== rule) }));
  const remarks = notes.map((note) => element("p", [note], { className: "note" }));
  return element("li", [element("div", [rule.text, ...remarks]), undo]);
}

function newSection(slot) {
  const section = byId("slot").content.firstElementChild.cloneNode(true);
  section.dataset.name = slot.name;
  section.querySelector("h2").textContent = slot.name.replaceAll("_", " ").replace(/^./, (first) => first.toUpperCase());
  setUpForm(section.querySelector("form"), about.columns, (rule) => tryRule(section, rule));
  const length = section.querySelector("[name=length]");
  length.oninput = () => length.validity.valid && change({ lengths: { ...state.lengths, [slot.name]: length.valueAsNumber } });
  return section;
}

function showPage(page) {
  const lists = byId("lists");
  const shown = [...lists.children].map((section) => section.dataset.name);
  const names = page.slots.map((slot) => slot.name);
  if (JSON.stringify(shown) !== JSON.stringify(names)) replace(lists, page.slots.map(newSection), lists);
  page.slots.forEach((slot, n) => showSlot(lists.children[n], slot, page.rules));
  showFile(page);
}

function showFile({ file, file_problem }) {
  byId("keeping").hidden = !state.rules.length;
  byId("toml").value = file ?? "";
  byId("file-problem").textContent = file_problem ?? "";
}

// The file is asked for anew, so that it holds every edit that was made to it until this moment.
async function download() {
  try {
    const page = await askForPage(state.rules);
    showFile(page);
    if (page.file === null) return;
    const href = `data:application/toml;charset=utf-8,${encodeURIComponent(page.file)}`;
    element("a", [], { href, download: "placements.toml" }).click();
  } catch (error) {
    if (error.status !== 422) return fail(error);
    showFile({ file: null, file_problem: error.message });
  }
}

function describeArm(arm) {
  if (arm === "interleaved") return " Two arms share this list.";
  return arm ? ` This customer is in the arm ${arm}.` : "";
}

function showSlot(section, { name: slot, question, k, arm, needs, before, after }, effects) {
  const heading = section.querySelector("h2");
  section.querySelector(".purpose").textContent = QUESTIONS[question] + describeArm(arm);
  const length = section.querySelector("[name=length]");
  if (length !== document.activeElement) length.value = k;
  section.classList.toggle("on-trial", after !== null);
  const rules = state.rules.flatMap((rule, n) => (rule.slot === slot ? [ruleRow(rule, effects[n].notes)] : []));
  replace(section.querySelector(".rules"), rules, heading);

  const placeIn = (list, item) => list.findIndex((other) => other.item_id === item.item_id);
  const went = (item) => after && placeIn(after, item) < 0 && "went";
  const moved = (item, place) => {
    const was = placeIn(before, item);
    if (was < 0) return "came";
    return was !== place && `${was > place ? "up" : "down"} ${Math.abs(was - place)}`;
  };
  for (const [selector, items, noteOf] of [[".before", before, went], [".after", after ?? [], moved]]) {
    const list = section.querySelector(selector);
    list.dataset.empty = NEEDS[needs] ?? "Nothing to show.";
    replace(list, items.map((item, place) => row(item, choices(item), noteOf(item, place))), heading);
  }
}

async function search() {
  const isCurrent = beginTurn("search");
  const words = byId("search").value;
  try {
    const matches = await call(`items?${new URLSearchParams({ q: words, limit: state.limit + 1 })}`);
    if (!isCurrent()) return;
    const items = matches.slice(0, state.limit);
    byId("more").hidden = matches.length <= state.limit;
    const found = words.trim() ? items.map((item) => item.item_id) : null;
    if (String(found) !== String(state.found)) change({ found });
    const shown = [...byId("found").querySelectorAll("[data-view]")].map((node) => node.dataset.view);
    if (String(shown) === String(items.map((item) => item.item_id))) return; // which keeps the focus
    replace(byId("found"), items.map((item) => row(item, choices(item))), byId("search"));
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
    let summary = "";
    if (found) summary = found.events ? `${found.events.toLocaleString()} events. The latest:` : "Not known, so they are treated as a cold user.";
    byId("about").textContent = summary;
    byId("latest").replaceChildren(...(found?.latest ?? []).slice(0, 5).map((item) => element("li", [name(item)])));
    await change({ user });
  } catch (error) {
    fail(error);
  }
}

function onSubmit(id, act) {
  byId(id).onsubmit = (event) => {
    event.preventDefault();
    act();
  };
}

function whileShown(act) {
  return () => !document.hidden && !byId("main").hidden && act();
}

// The link that the service prints has the token after #, which a browser never sends. It leaves the address bar here.
function takeTokenFromLink() {
  const token = new URLSearchParams(location.hash.slice(1)).get("token");
  if (token) {
    sessionStorage.setItem("token", token); // for a reload of this tab
    history.replaceState(null, "", location.pathname);
  }
  byId("token").value = sessionStorage.getItem("token") ?? "";
}

// A long log of answers takes the service a while, so the pause grows with the wait.
async function keepShowingExperiments() {
  const started = performance.now();
  await whileShown(showExperiments)();
  setTimeout(keepShowingExperiments, Math.max(EXPERIMENTS_EVERY, 20 * (performance.now() - started)));
}

onSubmit("access", start);
onSubmit("lookup", () => lookUp().then(goToLists));
byId("retry").onclick = start;
byId("placement").onchange = () => change({});
byId("search").oninput = () => {
  state.limit = FIRST_FOUND;
  search();
};
byId("more").onclick = () => {
  state.limit = Math.min(4 * state.limit, 999);
  search();
};
byId("reset").onclick = () => {
  state = blank();
  for (const id of ["user", "search"]) byId(id).value = "";
  lookUp();
  search();
};
byId("download").onclick = (event) => event.detail < 2 && download();
byId("trends-length").oninput = showTrends;
new ResizeObserver(() => document.documentElement.style.setProperty("--bar-height", `${byId("bar").offsetHeight}px`)).observe(byId("bar"));
document.addEventListener("focusin", keepFocusInView);
setTimeout(keepWatching, FRESHNESS_EVERY);
setTimeout(keepShowingExperiments, EXPERIMENTS_EVERY);
onhashchange = () => {
  if (!location.hash.startsWith("#token=")) return;
  takeTokenFromLink();
  start();
};
takeTokenFromLink();
start();
