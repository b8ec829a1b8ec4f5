// Draws the page /qpi: data quality checks, with their results. A check only reports; it never stops a load.

import { get, parseExactly, post } from "./shared/api.js";
import { barChart, sparkline } from "./shared/charts.js";
import { h } from "./shared/dom.js";
import { fetchSurroundings, holdUp, showHoldUp, timingFields } from "./shared/followups.js";
import {
  ago,
  badge,
  cell,
  compact,
  counted,
  duration,
  moment,
  number,
  sentence,
  time,
  toneOf,
} from "./shared/format.js";
import { chips, choice, field, keepOnly, text } from "./shared/forms.js";
import { poll, session, start, stopped } from "./shared/shell.js";
import { button, card, empty, emptyCard, heading, searchableTable, table, tabs, toast } from "./shared/widgets.js";
import { Workbench } from "./shared/workbench.js";

/** This gives each type's label, what it finds, and the settings that it takes. */
const TYPES = {
  sql: ["SQL query", "Each row of the query is a finding.", ["sql"]],
  notNull: ["Not null", "Rows in which a column is empty.", ["table", "columns", "where"]],
  unique: ["Unique", "Values that occur more than once.", ["table", "columns", "where"]],
  acceptedValues: ["Accepted values", "Values that are not listed.", ["table", "column", "values", "where"]],
  range: ["Range", "Values outside the limits.", ["table", "column", "min", "max", "where"]],
  pattern: ["Pattern", "Values that do not match.", ["table", "column", "pattern", "where"]],
  references: ["References", "Keys that are referred to but never described.", ["table", "where"]],
  freshness: ["Freshness", "How old the newest row is. Give thresholds as ages.", ["table", "column", "where"]],
  rowCount: ["Row count", "A count outside the limits.", ["table", "min", "max", "where"]],
  volume: ["Volume", "A delivery far from the usual size.", ["table", "deliveries"]],
  reconciliation: ["Reconciliation", "Two counts or sums that differ.", ["table", "column", "where", "against"]],
  mappingCoverage: ["Mapping coverage", "Fields or attributes that are not mapped.", ["table"]],
};
const LAYERS = [
  ["core", "Core"],
  ["published", "Published"],
  ["mart", "Mart"],
];
const WORST_FIRST = ["error", "failed", "warned", "not run", "passed"];
const AGES = [
  ["days", 86400],
  ["hours", 3600],
  ["minutes", 60],
];
/** This says what the value of a type counts, where that is not findings. */
const MEASURES = {
  rowCount: "Rows outside the limits",
  volume: "Rows more or fewer than usual",
  reconciliation: "The difference",
  mappingCoverage: "Unmapped columns",
};
const [tableView, state] = [{}, h("div", { role: "status" })];
let workbench, surroundings, trends, catalog, panels;

start(async (main) => {
  const blank = () => ({ name: "" });
  workbench = new Workbench(main, {
    kind: "checks",
    noun: "check",
    overviewTitle: "All results",
    overviewIcon: "operations",
    blank,
    describe: ({ name, values }) => ({
      section: values.layer ?? "core",
      mark: h("span.dot", { class: toneOf(outcomeOf(name)), title: outcomeOf(name) }),
    }),
    tools: () =>
      workbench.item &&
      button("Run now", () => workbench.ifSaved("run", ({ name }) => run(name)), { icon: "play", kind: "edits" }),
    overview: () =>
      workbench.items.length
        ? overview()
        : empty(
            "checks",
            "No checks yet",
            "A check looks at your data after each load, and reports what it finds. It never stops a load.",
            button("Add a check", () => workbench.open(null, blank()), { icon: "plus", kind: "primary edits" }),
          ),
    editor: () => [
      drawState(),
      (panels = workbench.item
        ? tabs({ results: ["Results", results], definition: ["Definition", definition] })
        : definition()),
    ],
  });
  await workbench.start(fetchAll());
  return async () => {
    await fetchAll();
    await workbench.refresh();
    drawState();
    if (workbench.item && !panels.querySelector("fieldset")) panels.refresh();
  };
});

async function fetchAll() {
  // The editor must open even while the warehouse is away.
  const history = session.problems.length ? {} : get("/trends/checks").catch(() => ({}));
  [surroundings, trends, catalog] = await Promise.all([fetchSurroundings(), history, get("/catalog")]);
}

function outcomeOf(name) {
  return surroundings.states.get(name)?.outcome ?? "not run";
}

function drawState() {
  return showHoldUp(state, surroundings.states.get(workbench.item?.name));
}

/** Returns the last result, with a word on why no newer one has come. */
function resultOf(name) {
  const text = holdUp(surroundings.states.get(name));
  return [badge(outcomeOf(name)), text && h("small", sentence(text))];
}

async function run(name) {
  const { checks } = await post(name ? `/check?${new URLSearchParams({ name })}` : "/check");
  const passed = checks.filter((result) => result.status === "passed").length;
  toast(
    name ? `${name}: ${checks[0].detail}` : `${passed} of ${counted(checks.length, "check")} passed.`,
    passed === checks.length ? "good" : "warn",
  );
  await poll();
}

/** Returns a check's latest values. An age is shown in the largest unit of which it has at least two. */
function trendOf({ name, values: { type } }) {
  const results = trends[name] ?? [];
  const largest = Math.max(...results.map(([, value]) => value ?? 0));
  const [unit, size] = type === "freshness" ? (AGES.find(([, length]) => largest >= 2 * length) ?? AGES.at(-1)) : [];
  const points = results.map(([at, value, status]) => ({
    value: (value ?? 0) / (size ?? 1),
    tone: toneOf(status),
    title: `${moment(at)}: ${status}, ${value === null ? "no value" : unit ? `${compact(value / size)} ${unit}` : value}`,
  }));
  return { points, measure: unit ? `The age in ${unit}` : (MEASURES[type] ?? "Findings") };
}

function overview() {
  const rank = ({ name }) => WORST_FIRST.indexOf(outcomeOf(name));
  const figure = (title, ...outcomes) =>
    h(
      "div.card.figure",
      h("span.row.muted", h("span.dot", { class: toneOf(outcomes[0]) }), title),
      h("strong", number(workbench.items.filter(({ name }) => outcomes.includes(outcomeOf(name))).length)),
    );
  return [
    heading(
      "QPI checks",
      "Data quality after each load. A check reports, and never stops anything.",
      button("Run all checks", () => run(), { icon: "play", kind: "edits" }),
    ),
    h(
      "div.columns",
      figure("Passed", "passed"),
      figure("Warned", "warned"),
      figure("Failed", "failed", "error"),
      figure("Not run", "not run"),
    ),
    searchableTable(
      "Checks",
      [
        [
          "Check",
          (item) => [
            button(item.name, () => workbench.open(item), { kind: "link" }),
            h("small", TYPES[item.values.type ?? "sql"]?.[0], " · ", item.values.layer ?? "core"),
          ],
        ],
        ["Result", ({ name }) => resultOf(name)],
        ["Finding", ({ name }) => surroundings.states.get(name)?.detail],
        ["Trend", (item) => sparkline(`The latest results of ${item.name}`, trendOf(item).points)],
        ["Last run", ({ name }) => ago(surroundings.states.get(name)?.lastRun)],
        [
          "",
          ({ name }) => button(`Run ${name}`, () => run(name), { icon: "play", kind: "quiet square edits" }),
          "tight",
        ],
      ],
      workbench.items.toSorted((a, b) => rank(a) - rank(b)),
      tableView,
    ),
  ];
}

async function results() {
  if (session.problems.length) return stopped();
  const { name, values } = workbench.item;
  const history = await get("/check-results", { name, limit: 20 });
  if (!history.length)
    return emptyCard(
      "clock",
      "It has not run yet",
      "It runs after the next load that it depends on, or when you press Run now.",
    );
  const [latest] = history;
  const [sample, { measure, points }] = [parseExactly(latest.sampleRows), trendOf(workbench.item)];
  const padding = Array(20 - points.length).fill({ value: 0 });
  return [
    card(
      [sentence(latest.detail), " ", h("small", ago(latest.startedAt))],
      badge(latest.status),
      values.description && h("p.padded.muted", values.description),
      sample.length > 0 && [
        table(
          Object.keys(sample[0]).map((column) => [column, (row) => cell(row[column])]),
          sample,
        ),
        h("footer", h("small", "A sample of the findings. Sensitive values are masked.")),
      ],
    ),
    card(
      "Trend",
      h("small", `${measure}, in the latest runs`),
      barChart(`The trend of ${name}`, [...padding, ...points], compact, ["earlier", moment(latest.startedAt)], {
        showsZero: true,
      }),
    ),
    card(
      "History",
      null,
      table(
        [
          ["Started", (result) => time(result.startedAt)],
          ["Result", (result) => badge(result.status)],
          ["Finding", (result) => result.detail],
          ["Took", (result) => duration(result.seconds), "number"],
        ],
        history,
      ),
    ),
  ];
}

function subjectFields(subject, prefix = "") {
  const tables = new Map(Object.entries(catalog[subject.layer ?? "core"] ?? {}));
  const titled = (title) => (prefix ? `${prefix} ${title.toLowerCase()}` : title);
  const names = [...tables.keys()].sort();
  return {
    layer: field(
      titled("Layer"),
      choice(subject, "layer", LAYERS, () => workbench.draw()),
    ),
    table: field(
      titled("Table"),
      // A project with problems has no list of tables.
      names.length
        ? choice(subject, "table", [["", "Choose…"], ...names], () => workbench.draw())
        : text(subject, "table"),
    ),
    column: field(titled("Column"), text(subject, "column", { choices: tables.get(subject.table) ?? [] })),
    columns: field("Columns", chips(subject, "columns", tables.get(subject.table) ?? []), { size: "half" }),
    where: field(titled("Where"), text(subject, "where", { class: "mono", placeholder: "All rows" }), {
      size: prefix ? null : "half",
    }),
  };
}

function definition() {
  const { draft } = workbench;
  const [, hint, wanted = []] = TYPES[draft.type ?? "sql"] ?? [];
  const retype = (type) => {
    keepOnly(
      draft,
      Object.values(TYPES).flatMap((spec) => spec[2]),
      TYPES[type][2],
    );
    if (type === "reconciliation") draft.against ??= {};
    workbench.draw();
  };
  const fields = {
    ...subjectFields(draft),
    sql: field("SQL", text(draft, "sql", { rows: 6, placeholder: "SELECT * FROM core.… WHERE …" }), { size: "whole" }),
    values: field("Values", chips(draft, "values"), { size: "half" }),
    min: field("Least", text(draft, "min")),
    max: field("Most", text(draft, "max")),
    pattern: field("Pattern", text(draft, "pattern", { class: "mono" }), {
      hint: "A regular expression for the whole value.",
    }),
    deliveries: field("Deliveries to compare with", text(draft, "deliveries", { type: "number", placeholder: "7" })),
  };
  const other = draft.against?.constructor === Object && subjectFields(draft.against, "Other");
  // One column may be written either way.
  const keys = wanted.map((key) => (key === "columns" && draft.column ? "column" : key));
  return h(
    "fieldset.stack",
    { disabled: !session.mayEdit },
    h(
      "div.card.padded.fields",
      field("Name", text(draft, "name", { required: true })),
      field("Description", text(draft, "description"), { size: "most" }),
    ),
    card(
      "What it looks for",
      h("small", hint),
      h(
        "div.padded.fields",
        field(
          "Type",
          choice(
            draft,
            "type",
            Object.entries(TYPES).map(([type, [label]]) => [type, label]),
            retype,
          ),
        ),
        fields.layer,
        keys.map((key) => fields[key]),
      ),
      other && h("footer.fields", other.layer, other.table, other.column, other.where),
      h(
        "footer.fields",
        field("Warn above", text(draft, "warnAbove", { placeholder: "Never" }), {
          hint: "A number, a share such as 1%, or an age.",
        }),
        field("Fail above", text(draft, "failAbove"), { hint: "With neither, one finding fails it." }),
      ),
    ),
    card("When it runs", null, h("div.padded.fields", timingFields(draft, surroundings.declared))),
  );
}
