// Shows what the edited source makes of its sample, by the very code that takes files in.

import { post } from "../shared/api.js";
import { h } from "../shared/dom.js";
import { cell, counted, number, sentence, time } from "../shared/format.js";
import { entriesOf } from "../shared/forms.js";
import { live } from "../shared/live.js";
import { problemText } from "../shared/saving.js";
import { session } from "../shared/shell.js";
import { button, empty, notice, select, table, toggle } from "../shared/widgets.js";
import { detect } from "./fields.js";
import { uploadButton } from "./sample.js";

/** Returns the panel. `reveal` takes the setting that would mend a file. */
export function previewPanel(workbench, sample, reveal) {
  const choose = (chosen) => {
    sample.choose(chosen);
    body.update(0);
  };
  const body = live(h("div"), async () => {
    const { draft, item } = workbench;
    if (!draft) return null;
    if (session.problems.length) return empty("warning", "No preview", "It comes back once the project is mended.");
    const notes = sample.notes.map((note) => notice("busy", note));
    const fields = entriesOf(draft.fields).filter((field) => field.fieldKey);
    if (!fields.length) return withoutFields(workbench, sample, notes);
    const found = await post("/samples/preview", {
      values: { ...draft, fields },
      name: item?.name,
      sample: sample.chosen,
    });
    if (found.problems.length)
      return h(
        "div.stack.padded",
        found.problems.map((problem) => notice("warn", problemText(problem))),
      );
    Object.assign(sample, { shownPath: found.path, mayLand: !found.obstacle });
    if (!found.path) return empty("search", "No landed file matches its path", "Upload a sample to try it on.");
    return [
      h("div.toolbar", sample.upload ? ofUpload(workbench, sample, found, choose) : ofLanded(found, choose)),
      h(
        "div.stack.padded.snug",
        verdict(found, reveal),
        undeclared(found, () => detect(workbench, sample)),
        notes,
      ),
      found.tables.map((level) => rowsOf(level, found)),
      found.invalidValues.length > 0 && [h("h3.padded", "Bad values"), badValues(found.invalidValues)],
    ];
  });
  const element = h("section.card.preview", { "aria-label": "Preview" });
  element.append(
    h("header", h("h2.grow", "Preview"), uploadButton("Try another file", choose, { zone: element })),
    body,
  );
  body.update(0);
  return Object.assign(element, { update: body.update });
}

function withoutFields(workbench, sample, notes) {
  const text = sample.chosen
    ? "Set what is known of the format, and detect them; or add them by hand."
    : "Add them by hand, or give it a file to detect them from.";
  return [
    notes.length > 0 && h("div.stack.padded", notes),
    empty(
      "table",
      "It has no fields yet",
      text,
      sample.chosen && button("Detect them", () => detect(workbench, sample)),
    ),
  ];
}

function ofLanded({ path, paths, pathCount }, choose) {
  return [
    h("div.grow", select("Sample", [...new Set([path, ...paths])], path, choose)),
    h("small", `${counted(pathCount, "landed file")} ${pathCount === 1 ? "matches" : "match"}`),
  ];
}

function ofUpload(workbench, sample, { path, obstacle }, choose) {
  const land = () => workbench.ifSaved("load a file", (item) => sample.land(item).then(() => workbench.draw()));
  const load = workbench.item
    ? button("Load this file", land, { icon: "play", kind: "small" })
    : toggle("Load it with the save", sample.isWanted, (isOn) => (sample.isWanted = isOn));
  return [
    h("span.grow.clip.mono", path),
    !obstacle && load,
    button("Forget the upload", () => choose(null), { icon: "close", kind: "quiet square" }),
    obstacle && h("small.line", `It is only a sample. ${obstacle}`),
  ];
}

function verdict({ held, mend, rowsRead, rowsRejected, deliveryTime, isCut }, reveal) {
  if (held) {
    const link = mend && button("Show the setting", () => reveal(mend), { kind: "link" });
    return notice("warn", h("strong", "A file like this would be held. "), sentence(held), " ", link);
  }
  return notice(
    rowsRejected ? "warn" : "good",
    h("strong", `${counted(rowsRead, "row")} read${isCut ? " from its first part" : ""}`),
    rowsRejected ? `, and ${number(rowsRejected)} rejected. ` : ", and none rejected. ",
    deliveryTime ? ["Its name dates it ", time(deliveryTime), " UTC."] : "It is dated by when it lands.",
  );
}

function undeclared({ ignoredColumns }, add) {
  return (
    ignoredColumns.length > 0 &&
    notice(
      "busy",
      `Not declared, and so not loaded: ${ignoredColumns.join(", ")}. `,
      button("Add them", add, { kind: "link" }),
    )
  );
}

function rowsOf({ label, fields, rows }, { tables }) {
  const value = (index) => (row) =>
    row[0]?.includes(`,${fields[index]},`) ? h("span.badge.bad", "bad value") : cell(row[index + 1]);
  const numbered = rows.map((row, index) => Object.assign(row, { number: index + 1 }));
  return [
    tables.length > 1 && h("h3.padded", label || "Records"),
    table(
      [["#", (row) => h("span.muted", row.number), "number"], ...fields.map((key, index) => [key, value(index)])],
      numbered,
      "dense",
    ),
  ];
}

function badValues(values) {
  const columns = [
    ["Row", (bad) => number(bad.rowNumber), "number"],
    ["Field", (bad) => bad.field],
    ["Value", (bad) => cell(bad.value)],
    ["Reason", (bad) => bad.reason],
  ];
  return table(columns, values);
}
