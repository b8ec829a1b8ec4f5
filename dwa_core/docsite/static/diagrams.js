// Shows the site's diagrams. The console's code draws them, at places worked out when the site was written.

import { entity } from "../../console/static/js/models/erd.js";
import { fill, h } from "../../console/static/js/shared/dom.js";
import { number } from "../../console/static/js/shared/format.js";
import { offering } from "../../console/static/js/shared/forms.js";
import { graph, tile } from "../../console/static/js/shared/graph.js";
import { card, later } from "../../console/static/js/shared/widgets.js";
import { drawings, edges, entries, KINDS, pageOf } from "./content.js";

const MOST_WITHOUT_FINDER = 12;
const flows = [
  ...Map.groupBy(
    edges.filter(({ from, to }) => from && from[0] !== to[0]),
    ({ from, to }) => JSON.stringify([from[0], to[0]]),
  ).values(),
].map((same) => ({
  from: same[0].from[0],
  to: same[0].to[0],
  class: same.every(({ kind }) => !["copy", "calculation"].includes(kind)) && "dashed",
}));

/** Returns an entity-relationship diagram: of all objects, or around one entry. Around a fact it is a star. */
export function modelCard(title, id) {
  return diagram(title, "model", id, ({ ids, width, rows }) => {
    const nodes = ids.map((nodeId) => {
      const { name, description, columns, section } = entries.get(nodeId);
      const attributes = columns
        .filter((column) => !column.isTechnical)
        .map((column) => ({ name: column.name, dataType: column.type, businessKey: column.isKey }));
      const box = entity({ name, description, attributes }, rows > 0, { width, most: rows });
      return { ...box, id: nodeId, area: rows ? "" : section, class: ["busy", nodeId === id && "central"] };
    });
    const lines = ids.flatMap((from) =>
      [...Map.groupBy(entries.get(from).relations, ({ to }) => to)].map(([to, same]) => ({
        from,
        to,
        text: rows > 0 && same.flatMap(({ text }) => text || []).join(", "),
        ends: ["many", "one"],
      })),
    );
    return [nodes, lines, { steps: 1 }];
  });
}

/** Returns a diagram of which tables are filled from which: all, or those upstream and downstream of one entry. */
export function lineageCard(title, id) {
  return diagram(title, "lineage", id, ({ ids, width }) => {
    const nodes = ids.map((nodeId) => {
      const { kind, name, section } = entries.get(nodeId);
      const tone = kind === "source" ? "neutral" : kind === "mart" ? "good" : "busy";
      const box = tile(nodeId, KINDS[kind].icon, name, kind === "mart" ? section : kind, tone);
      return { ...box, width, class: [tone, nodeId === id && "central"] };
    });
    return [nodes, flows, {}];
  });
}

function diagram(title, kind, id, parts) {
  const drawing = drawings[id ? `${kind}:${id}` : kind];
  if (!drawing) return null;
  const [selection, body] = [h("div.row"), h("div")];
  const onselect = (chosen) =>
    fill(
      selection,
      chosen
        ? h("a.button", { href: pageOf(chosen) }, `Open ${entries.get(chosen).name}`)
        : h("small", "Select a box to trace it"),
    );
  onselect(null);
  const [nodes, lines, options] = parts(drawing);
  const { layout, ids, leftOut } = drawing;
  body.style.setProperty("--height", `${layout.height}px`);
  const size = id ? "fitted" : "tall";
  later(body, () => graph(title, nodes, lines, { ...options, layout, size, focus: id, onselect }));
  const reveal = (found) => {
    body.firstChild.reveal(found);
    onselect(found);
  };
  return card(
    title,
    [selection, ids.length > MOST_WITHOUT_FINDER && finder(ids, reveal)],
    body,
    leftOut > 0 && h("footer.muted", `${number(leftOut)} more are not drawn here.`),
  );
}

function finder(ids, reveal) {
  const named = new Map(ids.map((id) => [`${entries.get(id).name} (${entries.get(id).kind})`, id]));
  const oninput = ({ target: { value } }) => named.has(value) && reveal(named.get(value));
  const input = h("input", { type: "search", placeholder: "Find a table", "aria-label": "Find a table", oninput });
  return h("div", offering(input, [...named.keys()]));
}
