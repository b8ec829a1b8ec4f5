// Draws facts with their dimensions around them.

import { entity } from "../models/erd.js";
import { graph } from "../shared/graph.js";

const MOST_WITH_COLUMNS = 30;
const TONES = { fact: "good", snapshot: "good", dimension: "busy", date: "neutral" };

/** Draws marts as stars. The `central` mart shows its technical columns too. `more` is as for `graph`. */
export function starDiagram(marts, { central, ...more }) {
  const nodes = marts.map(({ name, kind, table, columns }) => {
    const shown = columns.filter((column) => name === central || column.purpose !== "technical");
    const attributes = shown.map((column) => ({
      name: column.name,
      businessKey: ["key", "reference"].includes(column.purpose),
      dataType: [column.isSensitive && "sensitive", column.isVersioned && "versioned", column.type]
        .filter(Boolean)
        .join(" · "),
    }));
    const box = entity({ name, description: `mart.${table}`, attributes }, marts.length <= MOST_WITH_COLUMNS);
    return { ...box, class: [TONES[kind], name === central && "central"] };
  });
  return graph("Stars", nodes, edgesOf(marts), { gap: 110, steps: 1, focus: central, ...more });
}

/** Returns the lines. They run left to right, so half of a fact's dimensions lead to it, to keep it in the middle. */
function edgesOf(marts) {
  const isLeft = new Map();
  return marts.flatMap(({ name: fact, columns }) => {
    const uses = Map.groupBy(
      columns.filter((column) => column.dimension),
      (column) => column.dimension,
    );
    return [...uses].map(([dimension, roles]) => {
      const onSide = (side) => [...uses.keys()].filter((other) => isLeft.get(other) === side).length;
      if (!isLeft.has(dimension)) isLeft.set(dimension, onSide(true) <= onSide(false));
      const text = roles.length > 1 && `${roles.length} roles`;
      return isLeft.get(dimension)
        ? { from: dimension, to: fact, ends: ["one", "many"], text }
        : { from: fact, to: dimension, ends: ["many", "one"], text };
    });
  });
}
