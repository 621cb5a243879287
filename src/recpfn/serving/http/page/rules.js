// The rules that can be tried: the fields that each asks for, and its value as a placements file writes it.
const filter = ({ column, operator, value }) => ({ [column]: { [operator]: value } });
const condition = ({ column, operator, value }) => `${column} ${operator} ${value}`;
const CONDITION = ["column", "operator", "value"];

export const RULES = {
  where: { label: "show only", fields: CONDITION, value: filter, text: (f) => `Only ${condition(f)}` },
  boost: {
    label: "boost or lower",
    fields: [...CONDITION, "number"],
    unit: ["Factor", 2],
    value: (f) => [{ where: filter(f), factor: f.number }],
    text: (f) => `Scores × ${f.number} where ${condition(f)}`,
  },
  promote: {
    label: "promote",
    fields: [...CONDITION, "number"],
    unit: ["Share", 0.2],
    value: (f) => [{ where: filter(f), share: f.number }],
    text: (f) => `A share of ${f.number} for ${condition(f)}`,
  },
  pin: {
    label: "pin an item",
    fields: ["id", "number"],
    unit: ["Rank", 1],
    value: (f) => ({ [f.id]: f.number }),
    text: (f) => `${f.id} pinned at rank ${f.number}`,
  },
  deny: { label: "hide an item", fields: ["id"], value: (f) => [f.id], text: (f) => `${f.id} hidden` },
  cap: {
    label: "cap one kind",
    fields: ["column", "number"],
    unit: ["At most", 2],
    value: (f) => ({ [f.column]: f.number }),
    text: (f) => `At most ${f.number} of one ${f.column}`,
  },
  like_item: {
    label: "compare with the item",
    fields: ["column", "operator"],
    value: (f) => ({ [f.column]: f.operator }),
    text: (f) => `${f.column} ${f.operator} the item's`,
  },
  maximise: {
    label: "maximise",
    fields: ["column", "number"],
    unit: ["Strength", 0.5],
    value: (f) => [f.column, f.number],
    text: (f) => `Maximise ${f.column} at strength ${f.number}`,
  },
  explore: { label: "explore", fields: ["number"], unit: ["Share", 0.1], value: (f) => f.number, text: (f) => `Explore ${f.number}` },
  diversity: { label: "diversify", fields: ["number"], unit: ["Amount", 0.3], value: (f) => f.number, text: (f) => `Diversity ${f.number}` },
};

// Fills a slot's form, and calls `onTry` with each rule that is submitted.
export function setUpForm(form, columns, onTry) {
  const { action, column, number } = form.elements;
  const usable = Object.entries(RULES).filter(([, rule]) => columns.length || !rule.fields.includes("column"));
  action.append(...usable.map(([name, rule]) => new Option(rule.label, name)));
  column.append(...columns.map((name) => new Option(name, name)));
  action.onchange = () => {
    const rule = RULES[action.value];
    for (const name of [...CONDITION, "id", "number"]) {
      const field = form.elements[name];
      field.disabled = field.parentElement.hidden = !rule.fields.includes(name);
    }
    if (rule.unit) [form.querySelector(".unit").textContent, number.value] = rule.unit;
  };
  action.onchange();
  form.onsubmit = (event) => {
    event.preventDefault();
    const fields = { ...Object.fromEntries(new FormData(form)), number: Number(number.value) };
    const rule = RULES[action.value];
    onTry({ rule: action.value, value: rule.value(fields), text: rule.text(fields) });
  };
}
