// Draws the graph that work flows along, and the lineage of the columns at any point of it.

import { get } from "../shared/api.js";
import { dialog } from "../shared/dialogs.js";
import { fill, h } from "../shared/dom.js";
import { ICONS, rerun, standing } from "../shared/followups.js";
import { badge, toneOf } from "../shared/format.js";
import { offering } from "../shared/forms.js";
import { connected, graph, tile } from "../shared/graph.js";
import { pageOf } from "../shared/pages.js";
import { button, card, empty, emptyCard, later } from "../shared/widgets.js";
import { readStatus, sourceStates } from "./overview.js";

const LAYER_ICONS = { published: "file", core: "table", mart: "mart" };
/** These decide which row counts, and give no value. */
const CHOOSING = ["filter", "sort", "lookup"];
const MOST_AT_ONCE = 120;
const view = { camera: {}, around: null };

export async function flowTab() {
  const [nodes, status] = await Promise.all([get("/flow"), readStatus()]);
  if (!nodes.length)
    return emptyCard(
      "mappings",
      "Nothing flows yet",
      "Sources, groups, objects and follow-ups show here once they are declared.",
    );
  const states = statesOf(nodes, status);
  const edges = nodes.flatMap((node) => node.after.map((from) => ({ from, to: node.id })));
  const [selection, body] = [h("div.row"), h("div")];
  const onselect = (id) => fill(selection, toolsFor(nodes.find((node) => node.id === id)));
  // All of a large flow is too much to read, so it opens around what most needs a look.
  const troubled = nodes.find((node) => ["warn", "bad"].includes(toneOf(states.get(node.id))));
  view.around ??= nodes.length > MOST_AT_ONCE ? (troubled ?? nodes[0]).id : "";
  const draw = () => {
    const shown = states.has(view.around) && connected(edges, view.around);
    const tiles = nodes
      .filter(({ id }) => !shown || shown.has(id))
      .map(({ id, kind, name }) => tile(id, ICONS[kind], name, `${kind} · ${states.get(id)}`, toneOf(states.get(id))));
    return graph("Flow", tiles, edges, { size: "tall", onselect, focus: view.around, view: view.camera });
  };
  const narrow = ({ target: { value } }) => {
    if (value && !states.has(value)) return;
    Object.assign(view, { around: value, camera: {} });
    onselect(null);
    later(body, draw);
  };
  const input = h("input", {
    type: "search",
    placeholder: "Everything",
    "aria-label": "Show the flow around",
    value: view.around,
    oninput: narrow,
  });
  onselect(view.camera.selected);
  fill(body, await draw());
  const legend = [
    ["current", "up to date"],
    ["waiting", "under way"],
    ["held", "held, late or paused"],
    ["failed", "failed"],
  ];
  return card(
    "Flow",
    [selection, h("div.row", h("small", "Around"), offering(input, [...states.keys()]))],
    body,
    h(
      "footer.row",
      legend.map((entry) => badge(...entry)),
    ),
  );
}

function statesOf(nodes, status) {
  const states = new Map([
    ...[...sourceStates(status)].map(([name, state]) => [`source ${name}`, state]),
    ...status.groups.map((group) => [
      `group ${group.name}`,
      group.state === "current" && !group.loaded ? "not run" : group.state,
    ]),
    ...status.followups.map((followup) => [`follow-up ${followup.name}`, standing(followup)]),
  ]);
  for (const { id, after } of nodes.filter((node) => node.kind === "object")) {
    states.set(id, after.map((group) => states.get(group)).find((state) => state !== "current") ?? "current");
  }
  return states;
}

function toolsFor(node) {
  if (!node) return h("small", "Select a box to trace it, rerun it or see its columns");
  const { kind, name } = node;
  const showLineage = () =>
    dialog(
      `Column lineage of ${name}`,
      later(h("div.stack.grow.lineage"), () => lineage(node)),
      { size: "full" },
    );
  return [
    h("strong", name),
    !["task", "check"].includes(kind) && button("Column lineage", showLineage, { icon: "mappings" }),
    kind !== "object" && button("Rerun", () => rerun(name), { icon: "rerun", kind: "edits" }),
    h("a.button", { href: pageOf(kind, name) }, "Open"),
  ];
}

async function lineage({ kind, name }) {
  const nothing = (reason) => empty("mappings", "There is no lineage here", reason);
  const { edges: found } = await get("/lineage", { name, kind }).catch((error) =>
    error.status === 404 ? { edges: [] } : Promise.reject(error),
  );
  if (!found.length) return nothing(`No column of ${name} is mapped.`);
  const tiles = new Map();
  const place = (end, constant) => {
    const id = JSON.stringify(end ?? constant);
    const { layer, table: owner, column } = end ?? {};
    tiles.set(
      id,
      end
        ? tile(
            id,
            LAYER_ICONS[layer] ?? "table",
            column,
            `${layer} · ${owner}`,
            layer === "published" ? "neutral" : "busy",
          )
        : tile(id, "lock", constant, "constant", "neutral"),
    );
    return id;
  };
  const edges = found.map(({ origin, destination, kind: how, detail }) => ({
    from: place(origin, detail),
    to: place(destination),
    text: how === "calculation" ? detail : CHOOSING.includes(how) && how,
    class: CHOOSING.includes(how) && "dashed",
  }));
  return graph(`Lineage of ${name}`, [...tiles.values()], edges, { gap: 240 });
}
