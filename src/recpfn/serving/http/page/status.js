// The parts of the console that update by themselves: freshness, experiments and the slots' figures.
import { byId, call, element } from "./client.js";

const FIGURES = ["shown", "clicked", "bought", "revenue"];
const when = (seconds) => new Date(1000 * seconds).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
const cells = (tag, values) => element("tr", values.map((value) => element(tag, [value.toLocaleString()])));

export function showFreshness(about) {
  const facts = [`${about.users.toLocaleString()} customers and ${about.items.toLocaleString()} items.`];
  if (about.latest_event) facts.push(`Latest event in the model: ${when(about.latest_event)}.`);
  if (about.refreshed) facts.push(`Refreshed ${when(about.refreshed)}.`);
  facts.push(`Changes that wait for the next refresh: ${about.pending.toLocaleString()}.`);
  if (about.problems.length) facts.push(`Something has failed: ${about.problems.join(", ")}.`);
  byId("freshness").textContent = facts.join(" ");
}

let latestRequest = 0;

export async function showExperiments() {
  const request = ++latestRequest;
  const { experiments, slots } = await call("experiments").catch(() => ({ experiments: [], slots: [] }));
  if (request !== latestRequest) return; // a slow reply must not replace newer figures
  const parts = experiments.flatMap((one) => [element("h2", [`Experiment ${one.name}`]), element("p", [one.verdict])]);
  if (slots.length) {
    const rows = slots.map((slot) => cells("td", [slot.slot, ...FIGURES.map((name) => slot[name])]));
    parts.push(element("h2", ["Slots"]), element("table", [cells("th", ["slot", ...FIGURES]), ...rows]));
  }
  byId("experiments").replaceChildren(...parts);
}
