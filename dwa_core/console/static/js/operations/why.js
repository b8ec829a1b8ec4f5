// Shows one key's versions, with the file and row that gave each value.

import { get, parseExactly } from "../shared/api.js";
import { fill, h, parameter, remember } from "../shared/dom.js";
import { fetchItems } from "../shared/draft.js";
import { badge, cell, sentence, time } from "../shared/format.js";
import { field, keyNames } from "../shared/forms.js";
import { card, empty, emptyCard, later, select, table } from "../shared/widgets.js";

const view = {};

export async function whyTab() {
  const objects = await fetchItems("models");
  view.hasForm = objects.length > 0;
  if (!objects.length) return emptyCard("models", "There are no objects yet", "Add one on the Models page.");
  const [form, result] = [h("form.card.padded.lookup"), h("div")];
  const choose = (name, key = []) => {
    const parts = keyNames(objects.find((object) => object.name === name).values);
    view.ask = null;
    const inputs = parts.map((_, index) => h("input", { required: true, value: key[index] ?? "" }));
    const look = () => {
      const asked = { object: name, key: inputs.map((input) => input.value) };
      remember(asked);
      view.ask = () => later(result, async () => timeline(await get("/why", asked, parseExactly)));
      view.ask();
    };
    form.onsubmit = (event) => {
      event.preventDefault();
      look();
    };
    fill(
      form,
      field(
        "Object",
        select(
          "Object",
          objects.map((object) => object.name),
          name,
          choose,
        ),
      ),
      parts.map((part, index) => field(part, inputs[index])),
      h("button.primary", "Show timeline"),
    );
    if (key.length) look();
    else
      fill(
        result,
        empty(
          "clock",
          "Why does it say that?",
          "Enter a business key to see each of its versions, and the file and row behind every value.",
        ),
      );
  };
  const known = objects.find((object) => object.name === parameter("object"));
  choose((known ?? objects[0]).name, known ? new URLSearchParams(location.search).getAll("key") : []);
  return [form, result];
}

/** Asks again for the key that is shown. What is being typed is left alone. */
export function refreshTimeline(redraw) {
  return view.hasForm ? view.ask?.() : redraw();
}

function timeline({ object, versions, unloadedRows, notes }) {
  const remarks = notes.map((note) => h("p.muted", note));
  if (!versions.length && !unloadedRows.length)
    return empty("search", `${object} has no version of this key`, notes.join(" "));
  const columns = [
    ["File", (row) => cell(row.path)],
    ["Row", (row) => row.row, "number"],
    ["Group", (row) => row.group],
    ["Outcome", (row) => badge(row.outcome), "tight"],
    ["Why", (row) => sentence(row.reason)],
  ];
  return h(
    "div.stack",
    remarks,
    versions.length > 0 && h("div.timeline", versions.map(version).reverse()),
    unloadedRows.length > 0 && card("Rows that gave no version", null, table(columns, unloadedRows)),
  );
}

function version({ validFrom, validTo, values, endedBy, deletedBy }, index, versions) {
  const before = new Map(versions[index - 1]?.values.map((earlier) => [earlier.column, earlier.winner.value]));
  const isLast = validTo && versions[index + 1]?.validFrom !== validTo;
  const since = (offer) => offer.since && [" from ", time(offer.since)];
  const value = ({ column, winner, beaten }) => [
    cell(winner.value),
    " ",
    index > 0 && before.get(column) !== winner.value && badge("update", "changed"),
    beaten.map((other) =>
      h("small", "Beat ", cell(other.value), ` of ${other.group}`, since(other), `: ${other.reason}`),
    ),
  ];
  const origin = ({ winner, confirmedBy }) => [
    placeOf(winner),
    h(
      "small",
      `Group ${winner.group}`,
      since(winner),
      winner.alsoFrom.map((other) => `, with ${other}`),
    ),
    confirmedBy.map((other) => h("small", `Group ${other.group} gives the same`, since(other), ": ", placeOf(other))),
  ];
  const causes = endedBy
    ? [sentence(endedBy)]
    : deletedBy.map((cause) => ["Deleted by ", placeOf(cause), `: ${cause.reason}.`]);
  return h(
    "div",
    h("span.dot", { class: validTo ? "neutral" : "good" }),
    card(
      [time(validFrom), " → ", validTo ? time(validTo) : "now"],
      validTo ? isLast && badge("removal", endedBy ? "then ended" : "then deleted") : badge("current"),
      table(
        [
          ["Column", (row) => row.column],
          ["Value", value],
          ["From", origin],
        ],
        values,
        "even",
      ),
      causes.map((cause) => h("footer", cause)),
    ),
  );
}

function placeOf({ path, row }) {
  return [cell(path), row !== null && `, row ${row}`];
}
