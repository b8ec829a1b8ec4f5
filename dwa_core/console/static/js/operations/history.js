// Lists every file that has been seen, and every load.

import { get } from "../shared/api.js";
import { h, parameter, remember } from "../shared/dom.js";
import { rerun } from "../shared/followups.js";
import { ago, badge, duration, number, sentence, time } from "../shared/format.js";
import { button, card, empty, later, pagedTable, select } from "../shared/widgets.js";
import { rejectedButton, remedyButtons } from "./decisions.js";
import { loadCharts } from "./overview.js";

const views = { source: {}, group: {} };
const count = (title, key) => [title, (row) => (row[key] ? number(row[key]) : h("span.muted", "0")), "number"];

/** Returns a card whose content follows a choice among the sources or the groups. */
async function narrowed(title, noun, kind, content) {
  const [items, first] = await Promise.all([get(`/project/${kind}`), content(parameter(noun))]);
  const body = h("div", first);
  const choose = (name) => {
    remember({ [noun]: name });
    views[noun].offset = 0;
    later(body, () => content(name));
  };
  const names = items.map((item) => item.name).sort();
  return card(title, select(noun, [["", `All ${noun}s`], ...names], parameter(noun), choose), body);
}

export function filesTab() {
  const actions = ({ source, path, contentId, rowsRejected, remedies }) =>
    h(
      "div.row",
      rowsRejected > 0 && rejectedButton({ source, path, content: contentId }),
      remedies && remedyButtons(remedies),
    );
  const described = ({ path, contentId, status, reason, holds, loadedBy }) => [
    h("span.mono", path),
    h("span.muted", { title: "Its content_id in dwa.files" }, ` #${contentId}`),
    reason && h("small", sentence(reason)),
    holds.map((hold) => h("small", `Held for group ${hold.group}: ${hold.reason}`)),
    loadedBy.length > 0 &&
      (holds.length > 0 || status !== "accepted") &&
      h("small", `${status === "accepted" ? "Loaded" : "Still loaded"} by ${loadedBy.join(", ")}.`),
  ];
  const columns = [
    ["File", described],
    ["Source", (file) => file.source],
    ["Delivery time", (file) => [time(file.deliveryTime), file.isFull && h("small", "snapshot")]],
    ["Arrived", (file) => ago(file.arrivedAt)],
    [
      "State",
      (file) => [
        badge(file.holds.length ? "held" : file.status),
        file.sealedAt && h("small", { title: "It is older than the retain of its source" }, "sealed"),
      ],
    ],
    count("Rows", "rowsRead"),
    count("Rejected", "rowsRejected"),
    ["", actions, "tight"],
  ];
  const nothing = empty(
    "file",
    "No file has landed yet",
    "Put one where a source's path matches it, and it shows here within moments.",
  );
  return narrowed("Delivered files", "source", "sources", (source) =>
    Promise.all([
      source && get("/trends/loads", { unit: "day", source }).then((loads) => h("div.columns", loadCharts(loads))),
      pagedTable(columns, (page) => get("/files", { source, ...page }), views.source, nothing),
    ]),
  );
}

function filesOf({ path, fileCount }) {
  return (
    path && [
      h("span.mono.path", { title: path }, path),
      fileCount > 1 && h("small", `and ${number(fileCount - 1)} more`),
    ]
  );
}

export function runsTab() {
  const columns = [
    ["Started", (run) => time(run.startedAt)],
    ["Group", (run) => [run.mappingGroup, run.error && h("small", run.error)]],
    ["Object", (run) => run.objectName],
    ["File", filesOf],
    ["State", (run) => badge(run.status)],
    count("Read", "rowsRead"),
    count("Filtered", "rowsFiltered"),
    count("Duplicates", "rowsCollapsed"),
    count("Rejected", "rowsRejected"),
    count("New", "keysNew"),
    count("Changed", "keysChanged"),
    count("Deleted", "keysDeleted"),
    ["Took", (run) => duration(run.seconds), "number"],
    [
      "",
      ({ mappingGroup: name }) =>
        button(`Rerun ${name}`, () => rerun(name), { icon: "rerun", kind: "quiet square edits" }),
      "tight",
    ],
  ];
  const nothing = empty("clock", "Nothing has loaded yet", "A group runs as soon as its source has a delivery.");
  return narrowed("Loads", "group", "mappings", (group) =>
    pagedTable(columns, (page) => get("/runs", { group, ...page }), views.group, nothing),
  );
}
