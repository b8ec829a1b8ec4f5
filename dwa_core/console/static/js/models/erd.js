// Draws entity-relationship diagrams: of one object's neighbours, or of the whole model.

import { dialog } from "../shared/dialogs.js";
import { address, fill, h, svg } from "../shared/dom.js";
import { glyph, label, textWidth } from "../shared/drawing.js";
import { counted } from "../shared/format.js";
import { entriesOf, isTrue, offering } from "../shared/forms.js";
import { graph } from "../shared/graph.js";
import { later, select, toggle } from "../shared/widgets.js";

const [HEAD, ROW] = [38, 21];
const MOST_ATTRIBUTES = 24;
const MOST_WITH_DETAIL = 40;

function relationsOf(objects) {
  return objects.flatMap(({ name, relations }) =>
    entriesOf(relations).map((relation) => {
      const [from, to] = relation.relationRole === "parent" ? [relation.to, name] : [name, relation.to];
      return {
        from,
        to,
        text: relation.name ?? relation.description,
        ends: ["many", relation.relationRole === "many" ? "many" : "one"],
      };
    }),
  );
}

export function neighbours(objects, name) {
  const near = relationsOf(objects)
    .filter(({ from, to }) => from === name || to === name)
    .flatMap(({ from, to }) => [from, to]);
  return objects.filter((object) => object.name === name || near.includes(object.name));
}

export function erd(objects, central, { hasAttributes, size, byArea = false, onselect }) {
  const isSmall = objects.length <= MOST_WITH_DETAIL;
  const nodes = objects.map((object) => ({
    ...entity(object, hasAttributes),
    class: ["busy", object.name === central && "central"],
    area: byArea ? String(object.subjectArea ?? "") : "",
  }));
  // Relations between the same two objects share a line.
  const edges = [
    ...Map.groupBy(relationsOf(objects), ({ from, to, ends }) => JSON.stringify([from, to, ends])).values(),
  ].map((same) => ({ ...same[0], text: isSmall && same.flatMap((relation) => relation.text ?? []).join(", ") }));
  return graph("Entity relationships", nodes, edges, {
    size,
    gap: isSmall ? 140 : 70,
    steps: 1,
    focus: central,
    onselect,
  });
}

/** Returns the box of an object. It is as wide as its texts need, unless it is given a `width`. */
export function entity(object, hasAttributes, { width, most = MOST_ATTRIBUTES } = {}) {
  const name = object.name || "New object";
  const all = hasAttributes ? entriesOf(object.attributes) : [];
  const [shown, more] = [all.slice(0, most), all.length - most];
  const typeOf = (attribute) => attribute.dataType ?? "Varchar";
  width ??= Math.min(
    320,
    Math.max(
      textWidth(name) + 54,
      ...shown.map((attribute) => textWidth(`${attribute.name}${typeOf(attribute)}`) + 52),
    ),
  );
  const baseline = (index) => HEAD + 19 + index * ROW;
  const rows = shown.map((attribute, index) => [
    isTrue(attribute.businessKey) && glyph("key", 13, baseline(index) - 11, 13, "warn"),
    label("", 34, baseline(index), attribute.name ?? "", width - 40 - textWidth(typeOf(attribute))),
    label(".note.end", width - 12, baseline(index), typeOf(attribute)),
  ]);
  const content = [
    object.description && svg("title", object.description),
    svg("rect.tint", { x: 1, y: 1, width: width - 2, height: HEAD - 2, rx: 8 }),
    glyph("table", 11, 11),
    label(".title", 34, 24, name, width - 44),
    rows,
    more > 0 && label(".note", 34, baseline(shown.length), `and ${more} more`),
  ];
  return {
    id: object.name,
    name,
    width,
    height: HEAD + (all.length && 10 + ROW * (shown.length + (more > 0))),
    content,
  };
}

export function showErd(everything, central, { isWhole }) {
  const objects = isWhole ? everything : neighbours(everything, central);
  const areas = [...new Set(objects.flatMap((object) => object.subjectArea ?? []))].sort();
  const view = { area: "", hasAttributes: objects.length <= MOST_WITH_DETAIL };
  const [body, note] = [h("div.stack.grow.erd"), h("div.row.grow")];
  const inView = () => objects.filter((object) => !view.area || object.subjectArea === view.area);
  const onselect = (name) =>
    fill(
      note,
      name
        ? h("a.button", { href: address("/models", { name }) }, `Open ${name}`)
        : h(
            "small",
            `${counted(inView().length, "object")}. Select one to light up its relations; drag to pan, scroll to zoom.`,
          ),
    );
  const change = (changes) => {
    Object.assign(view, changes);
    onselect(null);
    later(body, () => erd(inView(), central, { ...view, byArea: objects.length > MOST_WITH_DETAIL, onselect }));
  };
  const oninput = ({ target: { value } }) => {
    if (!inView().some((object) => object.name === value)) return;
    body.firstChild.reveal?.(value);
    onselect(value);
  };
  const finder = h("input", { type: "search", placeholder: "Find an object", "aria-label": "Find an object", oninput });
  const tools = h(
    "div.toolbar.row",
    note,
    toggle("Attributes", view.hasAttributes, (hasAttributes) => change({ hasAttributes })),
    areas.length > 0 && select("Subject area", [["", "All subject areas"], ...areas], "", (area) => change({ area })),
    h(
      "div",
      offering(
        finder,
        objects.map((object) => object.name),
      ),
    ),
  );
  dialog(isWhole ? "The whole model" : `${central} and its relations`, [tools, body], { size: "full" });
  change({});
}
