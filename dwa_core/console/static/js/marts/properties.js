// Edits what a mart is and what it is built on, and when it refreshes.

import { h } from "../shared/dom.js";
import { chips, choice, entriesOf, field, isTrue, keepOnly, text } from "../shared/forms.js";
import { session } from "../shared/shell.js";
import { select, toggle } from "../shared/widgets.js";

const QUERY = "";
export const KINDS = {
  dimension: { label: "Dimension", section: "Dimensions", hint: "A row for each version of a member." },
  fact: { label: "Fact", section: "Facts", hint: "A row for each live key.", isFact: true },
  snapshot: { label: "Snapshot", section: "Facts", hint: "Each live key at the end of each period.", isFact: true },
  date: { label: "Date dimension", section: "Dimensions", hint: "A row for each day." },
};
/** This gives, by key, the kinds that can have it. */
const ONLY_OF = {
  from: ["dimension", "fact", "snapshot"],
  sql: ["dimension", "fact"],
  key: ["dimension", "fact"],
  notSensitive: ["dimension", "fact"],
  dimensions: ["fact", "snapshot"],
  inferMembers: ["dimension"],
  every: ["snapshot"],
  start: ["snapshot", "date"],
  end: ["date"],
};
export function properties(workbench, known) {
  const { draft } = workbench;
  const isQuery = "sql" in draft;
  const suit = (hasQuery) => {
    const basis = hasQuery && ONLY_OF.sql.includes(draft.kind) ? ["from"] : ["sql", "key", "notSensitive"];
    const keys = Object.keys(ONLY_OF);
    const wanted = keys.filter((key) => ONLY_OF[key].includes(draft.kind) && !basis.includes(key));
    keepOnly(draft, keys, wanted);
    if (basis.includes("from")) draft.sql ??= "";
  };
  const changeKind = (kind) => {
    draft.kind = kind;
    suit(isQuery);
    if (kind === "snapshot") draft.every ??= "day";
    if (kind !== "dimension") entriesOf(draft.columns).forEach((column) => delete column.changeType);
    workbench.draw();
  };
  const changeBasis = (name) => {
    suit(name === QUERY);
    if (name !== QUERY) draft.from = name;
    workbench.draw();
  };
  const bases = [
    ...(isQuery || draft.from ? [] : [[" ", "Choose…"]]),
    ...new Set([...known.objects, ...(draft.from ? [draft.from] : [])]),
    ...(draft.kind === "snapshot" ? [] : [[QUERY, "A query"]]),
  ];
  const kinds = Object.entries(KINDS).map(([kind, { label }]) => [kind, label]);
  const day = (key, label) => field(label, text(draft, key, { type: "date" }));
  return h(
    "fieldset.card.padded.fields",
    { disabled: !session.mayEdit },
    field("Mart", text(draft, "name", { placeholder: KINDS[draft.kind]?.isFact ? "FactSales" : "DimCustomer" })),
    field("Kind", select("Kind", kinds, draft.kind, changeKind), { hint: KINDS[draft.kind]?.hint }),
    draft.kind === "date"
      ? [day("start", "First day"), day("end", "Last day")]
      : field("Built on", select("Built on", bases, isQuery ? QUERY : (draft.from ?? " "), changeBasis), {
          size: "half",
        }),
    draft.kind === "snapshot" && [
      field(
        "Every",
        select("Every", ["day", "week", "month"], draft.every, (every) => (draft.every = every)),
      ),
      day("start", "First day"),
    ],
    field("Description", text(draft, "description", { placeholder: "It becomes the table's comment." }), {
      size: draft.kind === "snapshot" ? "half" : "whole",
    }),
    isQuery && [
      field(
        "Query",
        text(draft, "sql", {
          rows: 7,
          placeholder: "SELECT … FROM core.…",
          oninput: ({ target }) => (draft.sql = target.value),
        }),
        { size: "whole" },
      ),
      field("Key", chips(draft, "key"), { size: "half", hint: "The query's columns that identify a row." }),
      field("Not sensitive", chips(draft, "notSensitive"), {
        size: "half",
        hint: "Harmless columns that DWA cannot trace, such as a task's.",
      }),
    ],
  );
}

export function moreCard({ draft, items }) {
  const others = items.map((item) => item.name).filter((name) => name !== draft.name);
  const infers = (isOn) => (isOn ? delete draft.inferMembers : (draft.inferMembers = false));
  const isUsed = ["dependencies", "schedule", "timeZone", "batch", "project", "inferMembers"].some(
    (key) => key in draft,
  );
  return h(
    "details.card",
    { open: isUsed },
    h("summary", "When it refreshes, and more"),
    h(
      "fieldset.padded.fields",
      { disabled: !session.mayEdit },
      field("Also waits for", chips(draft, "dependencies", others), {
        size: "half",
        hint: "It follows what it reads by itself. Name a task whose table it needs.",
      }),
      field(
        "Wait for",
        choice(draft, "waitFor", [
          ["any", "Any of them"],
          ["all", "All of them"],
        ]),
      ),
      field("Schedule", text(draft, "schedule", { class: "mono", placeholder: "None" })),
      field(
        "Time zone",
        text(draft, "timeZone", { placeholder: "Its sources'", choices: Intl.supportedValuesOf("timeZone") }),
      ),
      field("Batch", text(draft, "batch", { placeholder: "None" }), { hint: "Chooses overrides." }),
      field("Project", text(draft, "project", { placeholder: "None" }), { hint: "Chooses overrides." }),
      draft.kind === "dimension" &&
        h("div.field.level", toggle("Infer members", isTrue(draft.inferMembers ?? true), infers)),
    ),
  );
}
