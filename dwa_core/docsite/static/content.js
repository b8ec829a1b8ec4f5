// Reads what the site says of the project, and gives the addresses of its pages.

import { h } from "../../console/static/js/shared/dom.js";

const content = JSON.parse(document.getElementById("content").textContent);

export const { drawings, edges } = content;
export const entries = new Map(content.entries.map((entry) => [entry.id, entry]));
export const KINDS = {
  mart: { title: "Marts", icon: "mart", section: "Kind" },
  object: { title: "Objects", icon: "table", section: "Subject area" },
  source: { title: "Sources", icon: "file", section: "System" },
  check: { title: "Checks", icon: "checks", section: "Type" },
};

const byName = new Intl.Collator("en", { numeric: true }).compare;
const byKind = Map.groupBy(
  content.entries.toSorted((one, other) => byName(one.name, other.name)),
  (entry) => entry.kind,
);
const [into, outOf] = ["to", "from"].map((end) => Map.groupBy(edges, (edge) => JSON.stringify(edge[end])));

export const entriesOfKind = (kind) => byKind.get(kind) ?? [];
export const edgesInto = (id, column) => into.get(JSON.stringify([id, column])) ?? [];
export const edgesOutOf = (id, column) => outOf.get(JSON.stringify([id, column])) ?? [];

export const addressOf = (...steps) => `#/${steps.map(encodeURIComponent).join("/")}`;

export function pageOf(id, column) {
  const { kind, name } = entries.get(id);
  return addressOf(kind, name, ...(column ? [column] : []));
}

/** Returns a link to an entry, or to one of its columns. What DWA itself provides has no page. */
export function link(id, column) {
  const { name, columns } = entries.get(id);
  const text = column ? `${name}.${column}` : name;
  return column && !columns.some((known) => known.name === column) ? text : h("a", { href: pageOf(id, column) }, text);
}
