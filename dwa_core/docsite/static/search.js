// Finds entries and columns by their names and descriptions.

import { h } from "../../console/static/js/shared/dom.js";
import { counted, number } from "../../console/static/js/shared/format.js";
import { empty, heading, table } from "../../console/static/js/shared/widgets.js";
import { entries, link } from "./content.js";

const MOST_SHOWN = 100;
/** So that `order line` finds OrderLine and order_line. */
const loose = (text) => text.toLowerCase().replaceAll("_", "");
const index = [...entries.values()].flatMap((entry) => {
  const { id, kind, name, description, section, tables } = entry;
  const columns = entry.columns
    .filter((column) => !column.name.startsWith("dwa_"))
    .map((column) => ({
      id,
      column: column.name,
      kind: kind === "source" ? "field" : "column",
      description: column.description,
      name: loose(column.name),
      text: loose([column.name, column.description, ...column.classes.categories].join("\n")),
      owner: loose(`${name}.${column.name}`),
      isSensitive: column.classes.isSensitive,
    }));
  const text = loose([name, description, section, ...Object.keys(tables)].join("\n"));
  return [{ id, kind, description, name: loose(name), text, owner: "" }, ...columns];
});

function find(query) {
  const words = loose(query).split(/\s+/).filter(Boolean);
  const whole = words.join("");
  const has = (item, word) => item.text.includes(word) || (word === "sensitive" && item.isSensitive);
  // A table's name narrows a search for columns, but does not find all of its columns.
  const suits = (item) =>
    words.every((word) => has(item, word) || item.owner.includes(word)) &&
    words.some((word) => has(item, word) || word.includes("."));
  const rank = ({ name, column }) => 2 * (name === whole ? 0 : name.includes(whole) ? 1 : 2) + Boolean(column);
  return index.filter(suits).sort((one, other) => rank(one) - rank(other));
}

export function searchPage(query) {
  const found = find(query);
  if (!found.length) return empty("search", "Nothing matches", `No name or description has “${query}”.`);
  const columns = [
    ["Name", ({ id, column }) => link(id, column)],
    ["Kind", ({ kind }) => kind, "tight"],
    ["Description", ({ description }) => description, "prose"],
  ];
  const more = found.length > MOST_SHOWN ? `; these are the first ${number(MOST_SHOWN)}` : "";
  return [
    heading("Search", counted(found.length, "match", "matches") + more),
    h("div.card", table(columns, found.slice(0, MOST_SHOWN), "catalog")),
  ];
}
