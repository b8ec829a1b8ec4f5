// Erases keys after showing what that reaches, and lists who has erased what. No key is ever put in the URL.

import { get, post } from "../shared/api.js";
import { dialog } from "../shared/dialogs.js";
import { fill, h } from "../shared/dom.js";
import { fetchItems } from "../shared/draft.js";
import { badge, cell, counted, number, sentence, time } from "../shared/format.js";
import { field, keyNames } from "../shared/forms.js";
import { saving } from "../shared/saving.js";
import { poll } from "../shared/shell.js";
import { button, card, emptyCard, later, notice, pagedTable, select, table, toast } from "../shared/widgets.js";

const MOST_SHOWN = 20;
const [log, view] = [h("div"), {}];

export async function erasureTab() {
  const objects = await fetchItems("models");
  if (!objects.length) return emptyCard("models", "There are no objects yet", "Add one on the Models page.");
  return [form(objects), card("Erasures", null, refreshErasures())];
}

/** Reads the log again, and leaves the form as it is. */
export function refreshErasures() {
  const columns = [
    ["When", (erasure) => time(erasure.erasedAt)],
    [
      "Object",
      (erasure) => [
        erasure.objectName,
        erasure.scope === "referring" && h("small", "rows that refer to an erased key"),
      ],
    ],
    ["Keys", (erasure) => number(erasure.keyCount), "number"],
    ["By", (erasure) => erasure.erasedBy],
    [
      "State",
      ({ finishedAt }) =>
        finishedAt
          ? badge("succeeded", "erased")
          : [badge("waiting"), h("small", "Loads or marts have yet to follow.")],
    ],
  ];
  const nothing = h("p.padded.muted", "Nothing has been erased.");
  return later(log, () => pagedTable(columns, (page) => get("/erasures", page), view, nothing));
}

function form(objects) {
  const [hint, outcome, refusal] = [h("small"), h("div.stack.snug", { role: "status" }), h("div", { hidden: true })];
  const keys = h("textarea", { rows: 4, spellcheck: "false", autocomplete: "off" });
  let parts;
  const choose = (name) => {
    parts = keyNames(objects.find((object) => object.name === name).values);
    fill(
      hint,
      `One key on each line, as ${parts.join(", ")}.`,
      parts.length > 1 && " Put a comma or a tab between its parts.",
    );
  };
  const picker = select(
    "Object",
    objects.map((object) => object.name),
    objects[0].name,
    choose,
  );
  const look = async () => {
    const lines = keys.value.split("\n").filter((line) => line.trim());
    const split = (line) =>
      (parts.length > 1 ? line.split(line.includes("\t") ? "\t" : ",") : [line]).map((part) => part.trim());
    if (!lines.length) return keys.focus();
    const asked = { object: picker.value, keys: lines.map(split) };
    const erased = await ask(asked, await post("/erase", { ...asked, dryRun: true }));
    if (!erased) return null;
    keys.value = "";
    fill(outcome, beyondReach(erased));
    refreshErasures();
    return poll();
  };
  choose(picker.value);
  return h(
    "div.card.edits",
    h(
      "header",
      h("h2.grow", "Erase a key"),
      h("small", "The key stays, so that facts still add up. Its values go for ever."),
    ),
    h(
      "div.stack.padded",
      h("div.fields", field("Object", picker), h("div.field.most", field("Keys", keys), hint)),
      refusal,
      h(
        "div.row",
        button("Preview the erasure", () => saving(refusal, look), { icon: "search" }),
      ),
      outcome,
    ),
  );
}

/** Resolves to the report of the erasure, if the user makes it. */
function ask(asked, found) {
  const { object, keys, alreadyErased, unknown, tables } = found;
  const refusal = h("div", { hidden: true });
  const typed = h("input", {
    autocomplete: "off",
    oninput: () => (eraser.ariaDisabled = typed.value.trim() !== object),
  });
  const send = (more, said) =>
    saving(refusal, async () => {
      const report = await post("/erase", { ...asked, ...more });
      toast(`${counted(keys, "key")} of ${object} ${keys === 1 ? "is" : "are"} ${said}.`);
      close(more.withdraw ? { files: [], outOfReach: [] } : report);
    });
  const eraser = button("Erase for ever", () => send({}, "being erased"), { kind: "danger", "aria-disabled": true });
  const mayWithdraw = alreadyErased === keys && unknown.length === keys;
  const columns = [
    ["Table", (row) => cell(row.table)],
    ["Rows", (row) => number(row.rows), "number"],
  ];
  const content = [
    refusal,
    h("p", "Their values become NULL in every version and layer, and in files that come later. This cannot be undone."),
    alreadyErased > 0 &&
      notice("busy", `${number(alreadyErased)} of them ${alreadyErased === 1 ? "is" : "are"} erased already.`),
    unknown.length > 0 &&
      notice(
        "warn",
        `No row has ${listed(unknown)}. Such a key is erased when it comes, so check that it is not mistyped.`,
      ),
    tables.length > 0 && h("div.card", table(columns, tables, "dense")),
    beyondReach(found),
    field(`To confirm, type ${object}`, typed),
  ];
  const actions = (leave) => [
    button("Cancel", () => leave()),
    mayWithdraw && button("Take off the list", () => send({ withdraw: true }, "off the list")),
    eraser,
  ];
  const { close, closed } = dialog(`Erase ${counted(keys, "key")} of ${object}?`, content, { actions });
  return closed;
}

function beyondReach({ files, outOfReach }) {
  return (
    files.length + outOfReach.length > 0 &&
    notice(
      "warn",
      h("strong", "This is beyond DWA's reach."),
      files.length > 0 && h("p", `The landed ${files.length === 1 ? "file" : "files"} ${files.join(", ")}.`),
      outOfReach.map((text) => h("p", sentence(text))),
    )
  );
}

function listed(names) {
  const more = names.length - MOST_SHOWN;
  return names.slice(0, MOST_SHOWN).join("; ") + (more > 0 ? ` and ${number(more)} more` : "");
}
