// Shows what a pending change would do to the loaded values, tried out on a copy.

import { parseExactly, post } from "../shared/api.js";
import { dialog } from "../shared/dialogs.js";
import { h } from "../shared/dom.js";
import { cell, counted, number, sentence, time } from "../shared/format.js";
import { button, card, later, notice, table } from "../shared/widgets.js";

export function dataButton() {
  const content = async () => outcome(await post("/plan/data", undefined, parseExactly));
  const show = () => {
    const text =
      "The tables are copied, and the copy is rebuilt. That takes as long as the deploy, and changes nothing.";
    dialog("What it would do to the rows", [h("p.muted", text), later(h("div.stack"), content)], { size: "wide" });
  };
  return button("Compare rows", show, { icon: "table", kind: "edits" });
}

function outcome({ tables, unchanged, notes }) {
  return [
    notes.map((note) => notice("warn", sentence(note))),
    tables.map(changesOf),
    unchanged.length > 0 && notice("good", `No value changes in ${unchanged.join(", ")}.`),
    !tables.length && !unchanged.length && !notes.length && notice("good", "No loaded value changes."),
  ];
}

function changesOf({ name, table: tableName, rowsBefore, rowsAfter, keysAdded, keysRemoved, keysChanged, columns }) {
  const keys =
    keysAdded === null
      ? "Its rows cannot be matched key by key."
      : `${counted(Number(keysChanged), "key")} changed, ${number(keysAdded)} added, ${number(keysRemoved)} removed.`;
  const sample = ({ key, validFrom, before, after }) =>
    h(
      "div",
      h("span.muted", Object.values(key).join(", "), validFrom && [" from ", time(validFrom)], ": "),
      cell(before),
      " → ",
      cell(after),
    );
  return card(
    [name, " ", h("small.mono", tableName)],
    h("small", `${number(rowsBefore)} → ${counted(Number(rowsAfter), "row")}. ${keys}`),
    columns.length > 0 &&
      table(
        [
          ["Column", (column) => column.name],
          ["Change", (column) => column.kind],
          ["Values", (column) => number(column.values), "number"],
          ["Current", (column) => number(column.current), "number"],
          ["Keys", (column) => number(column.keys), "number"],
          ["Such as", (column) => column.samples.map(sample)],
        ],
        columns,
      ),
  );
}
