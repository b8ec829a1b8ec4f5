// Shows the first rows of the latest delivery, as a group maps them.

import { get } from "../shared/api.js";
import { h } from "../shared/dom.js";
import { badge, cell } from "../shared/format.js";
import { session, stopped } from "../shared/shell.js";
import { card, emptyCard, notice, table } from "../shared/widgets.js";

/** This says what becomes of a row, by the load's own word for it. Any other is a rejection. */
const OUTCOMES = {
  value: "loaded",
  delete: "deletes",
  collapsed: "duplicate",
  left: "filtered",
  dropped: "filtered",
  filtered: "filtered",
  unseen: "filtered",
};

export async function previewTab(draft) {
  if (session.problems.length) return stopped();
  await draft.settled();
  if (!draft.item)
    return emptyCard(
      "table",
      "The group is not saved yet",
      "Map a business key and an attribute, and its rows show here.",
    );
  const { path, tables, held } = await get("/preview", { group: draft.item.name });
  if (!path)
    return emptyCard(
      "file",
      "No delivery to preview",
      `Its rows show here once a file of ${draft.values.source} has been accepted.`,
    );
  const outcome = (word) =>
    held.length && ["value", "delete"].includes(word) ? "held" : (OUTCOMES[word] ?? "rejected");
  return [
    held.map((reason) => notice("warn", h("strong", "Held for this group. "), reason)),
    draft.isDirty && notice("warn", "This is the saved group, without its draft."),
    h("p.muted", "The first rows of ", h("code", path), ", as this group maps them. Sensitive values are masked."),
    tables.map(({ object, columns, rows }) =>
      card(
        object,
        null,
        table(
          [
            ["Row", (row) => row[0], "tight"],
            ["Outcome", (row) => badge(outcome(row[1])), "tight"],
            ...columns.map((name, index) => [name, (row) => cell(row[index + 2])]),
          ],
          rows,
        ),
      ),
    ),
  ];
}
