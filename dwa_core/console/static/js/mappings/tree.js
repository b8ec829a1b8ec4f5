// Draws the mapper's tree: the source's structure beside the model, connected by two clicks.

import { fill, h, icon, svg } from "../shared/dom.js";
import { curve } from "../shared/drawing.js";
import { counted } from "../shared/format.js";
import { button } from "../shared/widgets.js";
import { titleOf } from "./edits.js";

export function treeView(mapper) {
  const { levels, targets, leftOut } = mapper.visible();
  const [fieldRows, linkedRows] = [new Map(), new Map()];
  const fieldRow = ({ key, name, dataType, isMapped, isSensitive }, depth) => {
    const isPicked = key === mapper.picked;
    const row = h(
      "div.leaf",
      { class: [isMapped && "mapped", isPicked && "picked"], style: { "--depth": depth } },
      button(
        [h("span.clip", name), isSensitive && icon("lock"), h("span.grow"), h("small", dataType)],
        () => mapper.pick(key),
        { "aria-label": `Field ${key}`, "aria-pressed": isPicked },
      ),
    );
    fieldRows.set(key, row);
    return row;
  };
  const attributeRow = (attribute) => {
    const name = titleOf(attribute);
    const content = [
      h("span.clip", attribute.attribute),
      attribute.isKey && h("span.row.toned.warn", { title: "Business key" }, icon("key")),
      h("small.grow.clip", attribute.link?.field && `← ${attribute.link.field}`),
      h("small", mapper.noteOn(attribute)),
    ];
    const row = h(
      "div.leaf",
      { class: attribute.link && "mapped" },
      button(content, () => mapper.connect(attribute), { "aria-label": `Attribute ${name}` }),
      attribute.link
        ? button(`Unlink ${name}`, () => mapper.disconnect(attribute), { icon: "unlink", kind: "quiet square edits" })
        : h("span.spacer.edits"),
    );
    if (attribute.link) linkedRows.set(row, attribute.link.field);
    return row;
  };
  const left = h(
    "div.card",
    h("div.branch", icon("file"), mapper.source.name),
    levels.map(([path, fields]) => {
      const depth = path ? path.split(".").length : 0;
      return [
        path && h("div.branch.mono", { style: { "padding-left": `${depth * 16 + 9}px` } }, path),
        fields.map((field) => fieldRow(field, depth)),
      ];
    }),
  );
  const right = h(
    "div.card",
    targets.map((target) => [
      button(
        [icon("chevron"), h("span.grow.clip", target.title), h("small", `${target.mapped} of ${target.total} mapped`)],
        () => mapper.fold(target),
        { kind: "branch", "aria-label": target.title, "aria-expanded": target.isOpen },
      ),
      target.isOpen && target.attributes.map(attributeRow),
    ]),
    leftOut > 0 && h("p.padded.muted", `${counted(leftOut, "more object")}: search, or choose a model.`),
    !targets.length && h("p.padded.muted", "No object matches."),
  );
  const lines = svg("svg", { "aria-hidden": true });
  const element = h("div.trees", left, right, lines);

  const drawLines = () => {
    const [frame, from, to] = [element, left, right].map((pane) => pane.getBoundingClientRect());
    // A row that is scrolled out of sight is pointed at from the edge of its pane.
    const level = (row) =>
      Math.min(from.bottom, Math.max(from.top, row.getBoundingClientRect().top + row.offsetHeight / 2)) - frame.top;
    fill(
      lines,
      [...linkedRows]
        .filter(([, field]) => mapper.view.hasLines && fieldRows.has(field))
        .map(([row, field]) =>
          svg(
            "g.wire",
            svg("path.line", {
              d: curve([
                [from.right - frame.left, level(fieldRows.get(field))],
                [to.left - frame.left, level(row)],
              ]),
            }),
          ),
        ),
    );
  };
  const scrolled = [...mapper.body.querySelectorAll(".trees > .card")].map((pane) => pane.scrollTop);
  queueMicrotask(() => [left, right].forEach((pane, index) => (pane.scrollTop = scrolled[index] ?? 0)));
  [left, right].forEach((pane) => pane.addEventListener("scroll", drawLines));
  new ResizeObserver(drawLines).observe(element);
  return element;
}
