// Retracts or approves a file, after showing what that would change.

import { get, post } from "../shared/api.js";
import { confirm, dialog } from "../shared/dialogs.js";
import { address, h } from "../shared/dom.js";
import { cell, number, time } from "../shared/format.js";
import { poll } from "../shared/shell.js";
import { button, empty, later, notice, table, toast } from "../shared/widgets.js";

const DECISIONS = {
  retracted: {
    route: "/retract",
    verb: "Retract",
    icon: "undo",
    kind: "danger",
    effect: "History is worked out again as if it had never come. Approving it brings it back.",
  },
  approved: {
    route: "/approve",
    verb: "Approve",
    icon: "done",
    kind: "primary",
    effect: "It takes its place in history, without its rejected rows. Other contents of this path are not approved.",
  },
};
const COUNTS = {
  keysAdded: "Keys added",
  keysChanged: "Keys changed",
  keysRemoved: "Keys removed",
  versionsAdded: "Versions added",
  versionsRemoved: "Versions removed",
};

/** Returns the link to the setting that mends a content, and a button for each decision that can be made on it. */
export function remedyButtons({ source, path, content, at, decisions, mend }) {
  const target = mend?.group
    ? address("/mappings", { source, group: mend.group, tab: "properties" })
    : address("/sources", { name: source, sample: path, setting: mend?.setting, field: mend?.field });
  return [
    mend && h("a.button.small.edits", { href: target, "aria-label": `Mend the setting for ${path}` }, "Mend"),
    decisions.map((verdict) => {
      const { verb, icon } = DECISIONS[verdict];
      const action = () => decide(verdict, { paths: [path], source, content, at });
      return button(verb, action, { icon, kind: "small edits", "aria-label": `${verb} ${path}` });
    }),
  ];
}

/** Previews a decision on one content, and makes it only while the files are as they were previewed. */
async function decide(verdict, files, warning) {
  const { verb, kind, effect, route } = DECISIONS[verdict];
  const [path] = files.paths;
  const { paths, differences, notes, revision } = await post(route, { ...files, dryRun: true });
  if (!paths.length) {
    toast(`There is nothing left to ${verb.toLowerCase()} of ${path}.`, "warn");
    return poll();
  }
  const columns = [
    ["Object", (row) => row.object],
    ...Object.entries(COUNTS).map(([key, title]) => [title, (row) => number(row[key]), "number"]),
  ];
  const content = [
    warning && notice("warn", warning),
    h("p", `This is its content #${files.content}, delivered for `, time(files.at), ". ", effect),
    notes.map((note) => notice("busy", note)),
    differences.length ? h("div.card", table(columns, differences)) : h("p.muted", "No loaded row changes now."),
  ];
  if (!(await confirm(`${verb} ${path}?`, content, verb, { kind, size: differences.length ? "wide" : null }))) return;
  try {
    await post(route, { ...files, revision });
  } catch (error) {
    if (error.status !== 409) throw error;
    await poll();
    return decide(verdict, files, "Its files have changed meanwhile, so nothing was done. This is how it is now.");
  }
  toast(`${path} is ${verdict}.`);
  return poll();
}

export function rejectedButton({ source, path, content }) {
  const columns = [
    ["Row", (row) => number(row.rowNumber), "number"],
    ["Field", (row) => row.field],
    ["Value", (row) => cell(row.value)],
    ["Reason", (row) => row.reason],
    ["Rejected by", (row) => (row.mappingGroup ? `group ${row.mappingGroup}` : "reading")],
  ];
  const listing = async () => {
    const rows = await get("/rejected-rows", { source, path, content });
    if (!rows.length)
      return empty("done", "No row was rejected", "What is wrong with this file is not in single rows.");
    return [table(columns, rows), h("footer", h("small", "At most the first 200. All are in dwa.rejected_rows."))];
  };
  const show = () => dialog(`Rejected rows of ${path}`, later(h("div.card"), listing), { size: "wide" });
  return button("Rejected rows", show, { kind: "small", "aria-label": `Rejected rows of ${path}` });
}
