// Starts a source from a file that is uploaded, or from some that have landed and that nothing reads.

import { get, post } from "../shared/api.js";
import { dialog } from "../shared/dialogs.js";
import { h } from "../shared/dom.js";
import { cell, counted, number } from "../shared/format.js";
import { session, stopped } from "../shared/shell.js";
import { button, card, empty, heading, table } from "../shared/widgets.js";
import { uploadButton } from "./sample.js";

export async function startPage(workbench, sample) {
  if (session.problems.length) return stopped();
  const unread = await get("/samples");
  const draft = async (given, chosen) => {
    const proposal = await chosenAmong(await post("/samples/source", { sample: given }));
    if (!proposal) return;
    sample.prepare(
      chosen,
      proposal.problem ? [`Its fields could not be detected, as ${proposal.problem}`] : proposal.notes,
    );
    await workbench.open(null, { fields: [{ fieldKey: "" }], ...proposal.values });
  };
  const zone = h("div.card.drop-zone");
  zone.append(
    empty(
      "file",
      workbench.items.length ? "Add a source from a file" : "Start with a file",
      "Drop CSV, JSON, XML, Parquet, Avro or Excel here. DWA drafts its fields, types and format, and saves nothing until you do.",
      uploadButton("Upload a sample", (upload) => draft(upload, upload), {
        kind: "primary",
        zone: session.mayEdit && zone,
      }),
    ),
  );
  const columns = [
    [
      "Path",
      (dataset) => [
        cell(dataset.pattern),
        dataset.newest !== dataset.pattern && h("small", `Newest: ${dataset.newest}`),
      ],
    ],
    ["Files", (dataset) => number(dataset.count), "number"],
    [
      "",
      ({ pattern, newest }) =>
        button("Draft a source", () => draft(pattern, newest), {
          kind: "small edits",
          "aria-label": `Draft a source for ${pattern}`,
        }),
      "tight",
    ],
  ];
  return [
    heading(
      "Sources",
      `A source says which files to read, and what their rows must be like. There ${workbench.items.length === 1 ? "is" : "are"} ${counted(workbench.items.length, "source")}.`,
    ),
    zone,
    unread.length > 0 && card("Landed files that no source reads", null, table(columns, unread)),
  ];
}

/** Asks which proposal to take if there are several, as a workbook has one for each sheet. */
function chosenAmong(proposals) {
  if (proposals.length === 1) return proposals[0];
  const row = (proposal) =>
    h(
      "div.row",
      h("span.grow", proposal.values.format?.sheet, " ", h("small", counted(proposal.values.fields.length, "field"))),
      button("Choose", () => close(proposal), {
        kind: "small",
        "aria-label": `Choose ${proposal.values.format?.sheet}`,
      }),
    );
  const { close, closed } = dialog("Which sheet?", [
    h("p", "A source reads one sheet. Add another from the same file for each of the rest."),
    h("div.card.list", proposals.map(row)),
  ]);
  return closed;
}
