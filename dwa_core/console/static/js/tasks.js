// Draws the page /additional-tasks: SQL and webhooks that run around the loads.

import { get } from "./shared/api.js";
import { confirm } from "./shared/dialogs.js";
import { h } from "./shared/dom.js";
import { fetchSurroundings, holdUp, ICONS, rerun, showHoldUp, standing, timingFields } from "./shared/followups.js";
import { ago, badge, duration, sentence, time, toneOf } from "./shared/format.js";
import { chips, choice, field, keepOnly, listOf, text } from "./shared/forms.js";
import { connected, graph, tile } from "./shared/graph.js";
import { session, start, stopped } from "./shared/shell.js";
import { button, card, empty, heading, later, notice, pagedTable, searchableTable, tabs } from "./shared/widgets.js";
import { Workbench } from "./shared/workbench.js";

const TYPES = {
  "post-processing": "Runs once its dependencies have loaded.",
  datamart: "Runs with the marts, after those.",
  "pre-processing": "Runs before the loads of its sources.",
};
const PROTECTIONS = {
  all: "A shell task can be changed only in the project's files.",
  command: "Its command reads a file or the environment, so that part can be changed only in the project's files.",
};
const [EVERY_SOURCE, EVERY_MART] = ["every source", "every mart"];
const [tableView, graphView, state] = [{}, {}, h("div", { role: "status" })];
let workbench, surroundings, panels;

start(async (main) => {
  const blank = () => ({ name: "" });
  workbench = new Workbench(main, {
    kind: "tasks",
    noun: "task",
    overviewTitle: "All tasks",
    overviewIcon: "mappings",
    blank,
    describe: ({ name, values }) => ({
      section: values.type ?? "post-processing",
      mark: h("span.dot", { class: toneOf(stateOf(name)), title: stateOf(name) }),
    }),
    isLocked: () => workbench.item.protection === "all",
    tools: () =>
      workbench.item && button("Run now", () => workbench.ifSaved("run", runOnce()), { icon: "play", kind: "edits" }),
    beforeSave: mayRunOnSave,
    overview: () =>
      workbench.items.length
        ? overview()
        : empty(
            "tasks",
            "No tasks yet",
            "A task is SQL or a webhook that runs when loads complete, before they start, or on a schedule.",
            button("Add a task", () => workbench.open(null, blank()), { icon: "plus", kind: "primary edits" }),
          ),
    editor: () => [
      drawState(),
      (panels = tabs({
        settings: ["Settings", settings],
        graph: ["Dependencies", () => card("Before and after it", null, dependencyGraph(workbench.draft))],
        runs: ["Runs", runs],
      })),
    ],
  });
  const fetchAll = async () => (surroundings = await fetchSurroundings());
  await workbench.start(fetchAll());
  return async () => {
    await fetchAll();
    await workbench.refresh();
    drawState();
    if (workbench.item && !panels.querySelector("fieldset")) panels.refresh();
  };
});

function stateOf(name) {
  return standing(surroundings.states.get(name));
}

function holdUpOf(name) {
  const text = holdUp(surroundings.states.get(name));
  return text && h("small", sentence(text));
}

function drawState() {
  return showHoldUp(state, surroundings.states.get(workbench.item?.name));
}

/** Says why saving the task in hand would set it off; or nothing if it would not. */
function reasonToRun() {
  const { draft, item } = workbench;
  if (item && surroundings.states.get(item.name)?.outcome === "failed") return "its last run failed";
  if (draft.type === "pre-processing") return null;
  const [wanted, known] = [draft, item?.values].map((values) => (values ? dependenciesOf(values) : []));
  const needsAll = listOf(draft.dependencies).length > 0 && draft.waitFor !== "any";
  const fresh = wanted.filter((name) => surroundings.completed.has(name) && !(known.includes(name) && hasRun(item)));
  const isDue = needsAll ? fresh.length === wanted.length : fresh.length > 0;
  const names = fresh.length > 3 ? `${fresh.slice(0, 3).join(", ")} and others` : fresh.join(", ");
  return isDue && `it follows ${names}, which ${fresh.length > 1 ? "have" : "has"} completed already`;
}

const hasRun = ({ name }) => Boolean(surroundings.states.get(name)?.lastRun);

function mayRunOnSave() {
  const reason = reasonToRun();
  const text = `The task runs as soon as it is saved, because ${reason}. DWA cannot undo what it does.`;
  return !reason || confirm("Run the task now?", text, "Save and run", { kind: "primary" }).then(Boolean);
}

/** Returns what Run now does once the task is saved. A save that sets it off has asked for that run already. */
function runOnce() {
  const runsOnSave = workbench.isDirty && reasonToRun();
  return ({ name }) => runsOnSave || rerun(name);
}

/** Returns what a task follows when it names no dependency; or nothing if it then follows nothing. */
function implied(values) {
  if (listOf(values.dependencies).length || values.schedule || values.type === "pre-processing") return null;
  return values.type === "datamart" && surroundings.declared.some(({ kind }) => kind === "mart") ? "mart" : "source";
}

function dependenciesOf(values) {
  const all = surroundings.declared.filter(({ kind }) => kind === implied(values)).map(({ name }) => name);
  return [...listOf(values.dependencies), ...all];
}

function overview() {
  return [
    heading("Additional tasks", "What runs around the loads, and what each waits for."),
    card(
      "Dependencies",
      h("small", "Dashed lines are implied: a task with no dependencies follows every load, or every mart"),
      dependencyGraph(),
    ),
    searchableTable(
      "Tasks",
      [
        [
          "Task",
          (item) => [
            button(item.name, () => workbench.open(item), { kind: "link" }),
            h("small", item.values.description),
          ],
        ],
        ["Type", ({ values }) => values.type ?? "post-processing"],
        ["Runner", ({ values }) => values.runner ?? "sql"],
        ["State", ({ name }) => [badge(stateOf(name)), holdUpOf(name)]],
        ["Last run", ({ name }) => ago(surroundings.states.get(name)?.lastRun)],
        ["Next scheduled", ({ name }) => time(surroundings.states.get(name)?.nextRun)],
      ],
      workbench.items,
      tableView,
    ),
  ];
}

/** Returns the graph of all tasks, or the one around the one in hand as it is being edited. */
function dependencyGraph(draft) {
  const others = surroundings.declared.filter((item) => !draft || item.name !== workbench.item?.name);
  const declared = [...others, ...(draft ? [{ name: draft.name || "New task", kind: "task", values: draft }] : [])];
  const edges = declared.flatMap(({ name, kind, values }) => {
    const named = [
      ...listOf(values.dependencies).map((from) => ({ from, to: name })),
      ...listOf(values.before).map((to) => ({ from: name, to })),
    ];
    if (kind !== "task") return named;
    const from = { source: EVERY_SOURCE, mart: EVERY_MART }[implied(values)];
    const isBeforeAll = values.type === "pre-processing" && !listOf(values.before).length;
    return [
      ...named,
      ...(from ? [{ from, to: name, class: "dashed" }] : []),
      ...(isBeforeAll ? [{ from: name, to: EVERY_SOURCE, class: "dashed" }] : []),
    ];
  });
  const starts = draft ? declared.slice(-1) : declared.filter((item) => item.kind === "task");
  const shown = new Set(starts.flatMap(({ name }) => [...connected(edges, name, draft ? Infinity : 1)]));
  const tiles = [...declared, { name: EVERY_SOURCE, kind: "source" }, { name: EVERY_MART, kind: "mart" }]
    .filter(({ name }) => shown.has(name))
    .map(({ name, kind }) =>
      kind === "source" || name === EVERY_MART
        ? tile(name, ICONS[kind], name, kind, "neutral")
        : tile(name, ICONS[kind], name, `${kind} · ${stateOf(name)}`, toneOf(stateOf(name))),
    );
  return later(h("div"), () =>
    graph("Task dependencies", tiles, edges, {
      size: draft || tiles.length > 8 ? null : "short",
      view: draft ? {} : graphView,
    }),
  );
}

function settings() {
  const { draft, item } = workbench;
  const [type, runner, protection] = [draft.type ?? "post-processing", draft.runner ?? "sql", item?.protection];
  const sources = surroundings.declared.filter((item) => item.kind === "source").map((item) => item.name);
  const redraw = () => {
    const wanted = [draft.type === "pre-processing" && "before", draft.runner === "webhook" && "headers"];
    keepOnly(draft, ["before", "headers"], wanted);
    workbench.draw();
  };
  const command = draft.runFile
    ? field("Run file", text(draft, "runFile", { class: "mono" }), { size: "whole" })
    : field(
        "Run command",
        text(
          draft,
          "runCommand",
          runner === "webhook" ? { class: "mono", placeholder: "https://" } : { rows: 7, placeholder: "INSERT INTO …" },
        ),
        {
          size: "whole",
          hint: {
            sql: "One or more statements, in one transaction.",
            webhook: "The address to post to. Once saved, all but its host is hidden.",
          }[runner],
        },
      );
  return h(
    "fieldset.stack",
    { disabled: !session.mayEdit || protection === "all" },
    protection && notice("neutral", PROTECTIONS[protection]),
    h(
      "div.card.padded.fields",
      field("Name", text(draft, "name", { required: true })),
      field("Description", text(draft, "description"), { size: "half" }),
      field("Type", choice(draft, "type", Object.keys(TYPES), redraw), { hint: TYPES[type] }),
    ),
    card(
      "What it runs",
      null,
      h(
        "fieldset.padded.fields",
        { disabled: Boolean(protection) },
        field(
          "Runner",
          choice(
            draft,
            "runner",
            [
              ["sql", "SQL"],
              ["webhook", "Webhook"],
            ],
            redraw,
          ),
        ),
        command,
        runner === "webhook" &&
          field("Headers", headers(draft), {
            size: "whole",
            hint: "One per line, as Name: value. Saved values are hidden.",
          }),
      ),
    ),
    card(
      "When it runs",
      null,
      h(
        "div.padded.fields",
        type === "pre-processing" &&
          field("Before", chips(draft, "before", sources), {
            size: "whole",
            hint: "The sources whose loads wait for it. With none, all do.",
          }),
        timingFields(draft, surroundings.declared),
        field("Retries", text(draft, "retries", { type: "number", min: 0, max: 10, placeholder: "0" })),
        field("Retry delay", text(draft, "retryDelay", { placeholder: "5s" })),
      ),
    ),
  );
}

function headers(draft) {
  const oninput = ({ target }) => {
    const lines = target.value.split("\n").filter((line) => line.trim());
    draft.headers = Object.fromEntries(
      lines.map((line) => [line.split(":")[0].trim(), line.split(":").slice(1).join(":").trim()]),
    );
    if (!lines.length) delete draft.headers;
  };
  const value = Object.entries(draft.headers ?? {})
    .map((entry) => entry.join(": "))
    .join("\n");
  return h("textarea", { rows: 3, spellcheck: "false", value, oninput });
}

/** Returns a run's error and output. A failure's own words, such as a webhook's answer, are in the output. */
function output(run) {
  const error = run.error?.replace(/; its \w+ is in dwa\.task_runs$/, "");
  return [error && h("p.toned.bad", sentence(error)), run.output && h("p.mono.output", run.output)];
}

async function runs() {
  const nothing = empty("clock", "It has not run yet", "Each run shows here, with its output.");
  if (session.problems.length) return stopped();
  return h(
    "div.card",
    !workbench.item
      ? nothing
      : await pagedTable(
          [
            ["Started", (run) => time(run.startedAt)],
            ["State", (run) => badge(run.status)],
            ["Attempts", (run) => run.attempts, "number"],
            ["Took", (run) => duration(run.seconds), "number"],
            ["Output", output],
          ],
          (page) => get("/task-runs", { name: workbench.item.name, ...page }),
          {},
          nothing,
        ),
  );
}
