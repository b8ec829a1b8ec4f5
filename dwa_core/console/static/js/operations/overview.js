// Shows the state of everything on one screen.

import { get } from "../shared/api.js";
import { barChart, sparkline } from "../shared/charts.js";
import { address, h } from "../shared/dom.js";
import { rerun, standing } from "../shared/followups.js";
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
  sum,
  time,
  toneOf,
} from "../shared/format.js";
import { lookAgain } from "../shared/shell.js";
import { button, card, emptyCard, later, searchableTable, segments, table } from "../shared/widgets.js";
import { rejectedButton, remedyButtons } from "./decisions.js";

const MOST_PROBLEMS = 50;
const [HALF_A_MINUTE, DAY] = [30_000, 86_400_000];
const WORST_FIRST = ["failed", "paused", "blocked", "held", "late", "waiting", "no files", "current"];
const view = { unit: "hour", sources: { shown: 8 } };

/** Fetches the status, and looks again when a source is due, as no pulse tells that one has turned late. */
export async function readStatus() {
  const status = await get("/status");
  const awaited = status.sources.filter((source) => source.expectedBy && !source.isLate && !source.newFiles);
  const wait = Math.min(DAY, ...awaited.map((source) => new Date(`${source.expectedBy}Z`) - Date.now()));
  clearTimeout(view.timer);
  // If that time has passed, this computer's clock is ahead of the server's.
  if (awaited.length) view.timer = setTimeout(lookAgain, wait > 0 ? wait : HALF_A_MINUTE);
  return status;
}

export async function overviewTab() {
  const [status, trends, loads] = await Promise.all([
    readStatus(),
    get("/trends/deliveries"),
    get("/trends/loads", { unit: view.unit }),
  ]);
  if (!status.sources.length) {
    return emptyCard(
      "file",
      "There are no sources yet",
      "DWA drafts a source, its object and their mappings from a sample.",
      h("a.button", { href: "/sources" }, "Start with a file"),
    );
  }
  const states = sourceStates(status);
  return [
    figures(status, states),
    attention(status),
    sources(status, states, trends),
    charts(loads),
    waiting(status),
    strays(status),
  ];
}

/** Returns, by source, the worst that can be said of it, its groups and its files. */
export function sourceStates({ sources, groups, problems }) {
  const bySource = Map.groupBy(groups, (group) => group.source);
  return new Map(
    sources.map((source) => {
      const states = [
        ...(bySource.get(source.name) ?? []).map((group) => group.state),
        ...problems
          .filter((problem) => problem.source === source.name || problem.subject === `source ${source.name}`)
          .map((problem) => problem.kind),
        source.isLate && "late",
        source.newFiles && "waiting",
        source.deliveries ? "current" : "no files",
      ];
      return [source.name, WORST_FIRST.find((state) => states.includes(state))];
    }),
  );
}

function figures({ sources, followups, problems, groups }, states) {
  const checks = followups.filter((followup) => followup.kind === "check");
  const passed = checks.filter((check) => check.outcome === "passed").length;
  const found = checks.filter((check) => check.outcome && check.outcome !== "passed").length;
  const current = [...states.values()].filter((state) => state === "current").length;
  const late = sources.filter((source) => source.isLate).length;
  const kinds = [...Map.groupBy(problems, (problem) => problem.kind)].map(
    ([kind, ofKind]) => `${ofKind.length} ${kind}`,
  );
  const figure = (title, value, note, tone = "neutral") =>
    h("div.card.figure", h("span.muted", title), h("strong", value), h("small.toned", { class: tone }, note));
  return h(
    "div.columns",
    figure(
      "Sources up to date",
      `${number(current)} of ${number(sources.length)}`,
      late ? `${late} late` : "None is late",
      late ? "warn" : "good",
    ),
    figure(
      "Rows delivered",
      compact(sum(sources, (source) => source.rowsRead)),
      `${counted(
        sum(sources, (source) => source.deliveries),
        "delivery",
        "deliveries",
      )}, ${counted(groups.length, "group")}`,
    ),
    figure(
      "Needs attention",
      number(problems.length),
      kinds.join(", ") || "Nothing is held or failed",
      kinds.length ? "warn" : "good",
    ),
    figure(
      "Checks passing",
      checks.length ? `${passed} of ${checks.length}` : "–",
      h("a", { href: "/qpi" }, found ? `${found} to look at` : checks.length ? "See the results" : "Add a check"),
    ),
  );
}

function attention({ problems }) {
  const remedies = ({ kind, command: [verb, name], remedies: file }) => {
    if (kind === "paused") return h("a.button", { href: "/settings?tab=plan" }, "Review the plan");
    if (verb === "rerun") return button("Rerun", () => rerun(name), { icon: "rerun", kind: "small edits" });
    return file && [rejectedButton(file), remedyButtons(file)];
  };
  const row = (problem) =>
    h(
      "div.row.wrap.trouble",
      badge(problem.kind),
      h(
        "div.grow",
        h("p", h("strong", problem.subject), problem.group && h("small", ` for group ${problem.group}`)),
        h("p.muted", sentence(problem.reason)),
      ),
      remedies(problem),
    );
  const more = problems.length - MOST_PROBLEMS;
  return (
    problems.length > 0 &&
    card(
      "Needs attention",
      more > 0 && h("small", `${number(more)} more follow these`),
      h("div.list", problems.slice(0, MOST_PROBLEMS).map(row)),
    )
  );
}

function charts(loads) {
  const body = h("div.columns", loadCharts(loads));
  const choose = (unit) => {
    view.unit = unit;
    later(body, async () => loadCharts(await get("/trends/loads", { unit })));
  };
  return card("Loads over time", segments({ hour: "24 hours", day: "30 days" }, view.unit, choose), body);
}

export function loadCharts(periods) {
  const chart = (title, total, valueOf, format, toneFor) => {
    const points = periods.map((period) => ({
      value: valueOf(period),
      tone: toneFor(period),
      title: `${moment(period.startedAt)}: ${format(valueOf(period))} in ${counted(period.loads, "load")}, ${period.failures} failed`,
    }));
    return h(
      "div",
      h("p.chart-title", title, " ", h("small", total)),
      barChart(title, points, format, [moment(periods[0].startedAt), "now"]),
    );
  };
  const [loads, failures] = [sum(periods, (period) => period.loads), sum(periods, (period) => period.failures)];
  return [
    chart(
      "Rows loaded",
      `${number(sum(periods, (period) => period.rowsLoaded))} in ${counted(loads, "load")}`,
      (period) => period.rowsLoaded,
      compact,
      () => "busy",
    ),
    chart(
      "Time per load",
      failures ? `${number(failures)} failed` : "none failed",
      (period) => period.seconds / (period.loads || 1),
      duration,
      (period) => (period.failures ? "bad" : "good"),
    ),
  ];
}

function sources(status, states, trends) {
  const rank = (source) => WORST_FIRST.indexOf(states.get(source.name));
  const trend = ({ name }) =>
    sparkline(
      `Rows in the latest deliveries of ${name}`,
      (trends[name] ?? []).map(([at, value, state]) => ({
        value,
        tone: state === "held" ? "warn" : "busy",
        title: `${moment(at)}: ${counted(value, "row")}`,
      })),
    );
  return searchableTable(
    "Sources",
    [
      [
        "Source",
        ({ name, newColumns }) => [
          h("a", { href: address("/", { tab: "files", source: name }) }, name),
          newColumns && h("small", `Not declared: ${newColumns}`),
        ],
      ],
      ["State", ({ name }) => badge(states.get(name))],
      ["Latest delivery", ({ latest }) => [time(latest), latest && h("span.muted", " · ", ago(latest))]],
      ["Next expected", ({ expectedBy }) => (expectedBy ? ago(expectedBy) : time(null))],
      ["Rows per delivery", trend],
      ["Deliveries", (source) => number(source.deliveries), "number"],
      ["Rows", (source) => number(source.rowsRead), "number"],
      ["Rejected", (source) => number(source.rowsRejected), "number"],
      [
        "",
        ({ name }) => button(`Rerun ${name}`, () => rerun(name), { icon: "rerun", kind: "quiet square edits" }),
        "tight",
      ],
    ],
    status.sources.toSorted((a, b) => rank(a) - rank(b)),
    view.sources,
  );
}

function waiting({ groups, followups }) {
  const isWaiting = (row) => row.waitsFor.length || toneOf(row.state) === "busy" || row.state === "blocked";
  const rows = [...groups.map((group) => ({ ...group, kind: "group" })), ...followups].filter(isWaiting);
  return (
    rows.length > 0 &&
    card(
      "Waiting",
      null,
      table(
        [
          ["Name", (row) => row.name],
          ["Kind", (row) => row.kind],
          ["State", (row) => badge(row.state === "current" ? "waiting" : standing(row))],
          ["Waits for", (row) => row.waitsFor.join(", ") || "its turn"],
          ["Last run", (row) => ago(row.lastRun)],
        ],
        rows.slice(0, MOST_PROBLEMS),
      ),
    )
  );
}

function strays({ strayFiles }) {
  const rows = strayFiles.filter((file) => file.reason).slice(0, 10);
  return (
    rows.length > 0 &&
    card(
      "Files in no delivery",
      [h("small", counted(strayFiles.length, "file")), h("a.edits", { href: "/sources" }, "Draft a source")],
      table(
        [
          ["File", (file) => cell(file.path)],
          ["Why", (file) => sentence(file.reason)],
        ],
        rows,
      ),
    )
  );
}
