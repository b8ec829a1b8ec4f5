// Draws the page of a source, object, mart or check, and the page of one of its columns.

import { fill, h, icon } from "../../console/static/js/shared/dom.js";
import { card, heading, table, toggle } from "../../console/static/js/shared/widgets.js";
import { edgesInto, edgesOutOf, entries, entriesOfKind, link, pageOf } from "./content.js";
import { lineageCard, modelCard } from "./diagrams.js";

const ROLES = { filter: "filters the rows", sort: "orders the rows", lookup: "looks up" };
const givesValue = ({ kind }) => ["copy", "calculation", "constant"].includes(kind);
const view = { showsTechnical: false };

export const prose = (text) => text && h("p.prose", text);

export function entryPage(entry) {
  const { id, kind, name, section, description, tables, facts, subject, sql, columns } = entry;
  const checks = entriesOfKind("check").filter((check) => check.subject === id);
  return [
    heading(name, [kind, section].filter(Boolean).join(" · ")),
    prose(description),
    factList([
      ...Object.entries(tables).map(([tableName, text]) => [h("code", tableName), text]),
      ...(subject ? [["Looks at", link(subject)]] : []),
      ...Object.entries(facts),
    ]),
    columns.length > 0 && columnsCard(entry),
    sql && card("SQL", null, h("div.padded", h("pre", sql))),
    modelCard(kind === "mart" && entry.relations.length ? "Star" : "Relations", id),
    lineageCard("Lineage", id),
    checks.length > 0 &&
      card(
        "Checks",
        null,
        table(
          [
            ["Check", (check) => link(check.id)],
            ["Type", (check) => check.section],
            ["Description", (check) => check.description, "prose"],
          ],
          checks,
          "catalog",
        ),
      ),
  ];
}

export function columnPage(entry, column) {
  const { name, type, description, stored } = column;
  const trace = (title, onward, end, nothing) =>
    card(title, null, h("div.padded", tree(entry.id, name, onward, end, new Set()) || h("p.muted", nothing)));
  return [
    heading(name, [entry.kind === "source" ? "A field of " : "A column of ", link(entry.id)]),
    prose(description),
    factList([
      ["Type", h("div.row.wrap", typeOf(type), marks(entry, column))],
      ...(stored ? [["Stored as", h("code", stored)]] : []),
    ]),
    entry.kind !== "source" && trace("Comes from", edgesInto, "from", "No field is mapped to it."),
    trace("Is used by", edgesOutOf, "to", "No object or mart reads it."),
  ];
}

function factList(facts) {
  const list = facts.map(([term, text]) => [h("dt", term), h("dd", text)]);
  return facts.length > 0 && h("dl.card.padded.facts", list);
}

function columnsCard(entry) {
  const body = h("div");
  const draw = () =>
    fill(
      body,
      table(
        [
          ["Name", (column) => h("div.row.wrap", columnLink(entry, column), marks(entry, column))],
          ["Type", (column) => typeOf(column.type), "tight"],
          ["Description", (column) => column.description, "prose"],
          entry.kind === "source"
            ? ["Goes to", (column) => neighbours(edgesOutOf(entry.id, column.name), "to")]
            : ["Comes from", (column) => neighbours(edgesInto(entry.id, column.name), "from")],
        ],
        entry.columns.filter((column) => view.showsTechnical || !column.isTechnical),
        "catalog",
      ),
    );
  const technical = toggle("Technical columns", view.showsTechnical, (isOn) => {
    view.showsTechnical = isOn;
    draw();
  });
  const title = entry.kind === "source" ? "Fields" : "Columns";
  return card(title, entry.columns.some((column) => column.isTechnical) && technical, draw());
}

const columnLink = ({ id }, { name }) => h("a.mono", { href: pageOf(id, name) }, name);
const typeOf = (type) => (type ? h("code", type) : h("span.muted", "set by the engine"));

function marks({ relations }, { name, isKey, classes, note }) {
  return [
    isKey && h("span.badge.warn", icon("key"), "key"),
    relations.filter(({ columns }) => columns.includes(name)).map(({ to }) => h("span.badge.busy", "→ ", link(to))),
    classes.isSensitive && h("span.badge.bad", icon("lock"), "sensitive"),
    [...classes.categories, note].filter(Boolean).map((text) => h("span.badge.neutral", text)),
  ];
}

/** Lists the columns next to one that give or take its values, and below them the calculations. */
function neighbours(edges, end) {
  const givers = edges.filter(givesValue);
  const columns = new Map(givers.filter((edge) => edge[end]).map((edge) => [JSON.stringify(edge[end]), edge[end]]));
  const details = new Set(end === "from" ? givers.flatMap((edge) => edge.detail ?? []) : []);
  return [
    [...columns.values()].map((place) => h("div", link(...place))),
    [...details].map((detail) => h("small.mono", detail)),
  ];
}

/** Lists all that a column leads to, one way. A column that has been followed already is not followed again. */
function tree(id, column, onward, end, seen) {
  const [place, edges] = [JSON.stringify([id, column]), onward(id, column)];
  if (seen.has(place) || !edges.length) return null;
  seen.add(place);
  const step = (edge) => {
    const { kind, via, detail } = edge;
    const isOfGroup = entries.get(edge.to[0]).kind === "object";
    const how = [ROLES[kind], isOfGroup && `group ${via}`].filter(Boolean).join(" · ");
    return h(
      "li",
      h("div.row.wrap", edge[end] ? link(...edge[end]) : "A constant", detail && h("code", detail), h("small", how)),
      edge[end] && tree(...edge[end], onward, end, seen),
    );
  };
  return h("ul.trace", edges.map(step));
}
