// Draws the mapper's diagram: fields on the left, attributes on the right, and wires that are dragged between them.

import { pressable, svg } from "../shared/dom.js";
import { curve, glyph, label, textWidth } from "../shared/drawing.js";
import { counted } from "../shared/format.js";
import { session } from "../shared/shell.js";
import { targetOf, titleOf } from "./edits.js";

const [WIDTH, MARGIN, HEAD, ROW, GAP] = [1040, 20, 38, 27, 12];
const SOURCE = { x: MARGIN, width: 320, port: 320 };
const TARGET = { x: WIDTH - MARGIN - 370, width: 370, port: 0 };
const SCROLL_EDGE = 36;

export function diagramView(mapper) {
  const { levels, targets, leftOut } = mapper.visible();
  /** This gives, by element, its `point`, and its `field` or `attribute`. */
  const pins = new Map();
  const pin = (side, y, name, note, end, kind, mark) => {
    const isField = "field" in end;
    const press = () => (isField ? mapper.pick(end.field) : mapper.connect(end.attribute));
    const title = isField ? `Field ${end.field}` : `Attribute ${titleOf(end.attribute)}`;
    const element = svg(
      "g.pin",
      { class: kind, transform: `translate(${side.x} ${y})`, ...pressable(title, press) },
      svg("rect", { x: 1, width: side.width - 2, height: ROW }),
      mark,
      label("", 34, 18, name, side.width * 0.5),
      label(".note.end", side.width - 14, 18, note, Math.max(side.width * 0.36, side.width - 64 - textWidth(name))),
      svg("circle", { cx: side.port, cy: ROW / 2, r: 4.5 }),
    );
    pins.set(element, { ...end, point: [side.x + side.port, y + ROW / 2] });
    return element;
  };

  let y = MARGIN;
  const place = (height) => (y += height) - height;
  const sourceCards = levels.map(([path, fields]) => {
    const top = place(HEAD);
    const rows = fields.map((field) =>
      pin(
        SOURCE,
        place(ROW),
        field.name,
        field.dataType,
        { field: field.key },
        [field.isMapped && "mapped", field.key === mapper.picked && "picked"],
        field.isSensitive && glyph("lock", 13, 7, 13),
      ),
    );
    const frame = box(
      SOURCE,
      top,
      place(6 + GAP) + 6 - top,
      "file",
      path || mapper.source.name,
      counted(fields.length, "field"),
      "neutral",
    );
    return [frame, rows];
  });
  const sourceBottom = y;
  y = MARGIN;
  const targetCards = targets.map((target) => {
    const top = place(HEAD);
    const rows = (target.isOpen ? target.attributes : []).map((attribute) =>
      pin(
        TARGET,
        place(ROW),
        attribute.attribute,
        mapper.noteOn(attribute),
        { attribute: attribute },
        attribute.link && "mapped",
        attribute.isKey && glyph("key", 13, 7, 13, "warn"),
      ),
    );
    place(rows.length && 6);
    const note =
      target.mapped || target.isOpen
        ? `${target.mapped} of ${target.total} mapped`
        : `${counted(target.total, "attribute")} ›`;
    const frame = box(TARGET, top, place(GAP) - top, "table", target.title, note, target.rank < 2 ? "busy" : "neutral");
    const fold = svg(
      "g.fold",
      { ...pressable(target.title, () => mapper.fold(target)), "aria-expanded": target.isOpen },
      svg("rect", { x: TARGET.x, y: top, width: TARGET.width, height: HEAD, rx: 9 }),
    );
    return [frame, fold, rows];
  });
  const remark = leftOut
    ? `${counted(leftOut, "more object")}: search, or choose a model`
    : !targets.length && "No object matches.";
  const footnote = remark && label(".note", TARGET.x + 12, place(30) + 14, remark);

  const canvas = svg(
    "svg.wiring",
    { viewBox: `0 0 ${WIDTH} ${Math.max(y, sourceBottom) + MARGIN}`, role: "group", "aria-label": "Mappings" },
    svg("g", wires(mapper, pins), sourceCards, targetCards, footnote),
  );
  if (session.mayEdit) allowDragging(canvas, mapper, pins);
  return canvas;
}

function box({ x, width }, y, height, iconName, title, note, tone) {
  return svg(
    "g",
    { class: tone, transform: `translate(${x} ${y})` },
    svg("rect.box", { width, height, rx: 9 }),
    svg("rect.tint", { x: 1, y: 1, width: width - 2, height: HEAD - 2, rx: 8 }),
    glyph(iconName, 11, 11),
    label(".title", 34, 24, title, width - 150),
    label(".note.end", width - 14, 24, note),
  );
}

function wires(mapper, pins) {
  const fields = new Map([...pins].filter(([, pin]) => "field" in pin).map((entry) => [entry[1].field, entry]));
  return [...pins].flatMap(([element, { attribute, point }]) => {
    const link = attribute?.link ?? (mapper.view.onlyMapped ? null : attribute?.suggestion);
    const [fieldElement, start] = fields.get(link?.field) ?? [];
    if (!start) return [];
    const [d, [x, y]] = [curve([start.point, point]), [0, 1].map((axis) => (start.point[axis] + point[axis]) / 2)];
    const act = () => (attribute.link ? mapper.disconnect(attribute) : mapper.connect(attribute, link.field));
    const wire = svg(
      "g.wire",
      { class: !attribute.link && "suggested" },
      svg("title", `${attribute.link ? "" : "Suggested: "}${link.field} → ${targetOf(link)}`),
      svg("path.line", { d }),
      svg("path.reach", { d }),
      svg(
        "g.cut.edits",
        { onclick: act },
        svg("circle.box", { cx: x, cy: y, r: 10 }),
        attribute.link ? glyph("close", x - 6, y - 6, 12, "bad") : glyph("plus", x - 6, y - 6, 12, "busy"),
      ),
    );
    const all = [wire, element, fieldElement];
    for (const [name, isLit] of [
      ["pointerenter", true],
      ["pointerleave", false],
    ]) {
      all.forEach((hovered) =>
        hovered.addEventListener(name, () => all.forEach((part) => part.classList.toggle("lit", isLit))),
      );
    }
    element.addEventListener("keydown", ({ key }) => ["Delete", "Backspace"].includes(key) && attribute.link && act());
    return wire;
  });
}

/** Lets a wire be drawn from either side. One that is pulled off its attribute and dropped on nothing is removed. */
function allowDragging(canvas, mapper, pins) {
  const line = svg("path.line");
  const loose = svg("g.wire.loose", line);
  const pinAt = ({ clientX, clientY }) => pins.get(document.elementFromPoint(clientX, clientY)?.closest(".pin"));
  const follow = (start, origin, event) => {
    if (!loose.isConnected && Math.hypot(event.clientX - origin.clientX, event.clientY - origin.clientY) < 8) return;
    canvas.append(loose);
    const { top, bottom } = mapper.body.getBoundingClientRect();
    mapper.body.scrollTop += 14 * ((event.clientY > bottom - SCROLL_EDGE) - (event.clientY < top + SCROLL_EDGE));
    const { x, y } = new DOMPoint(event.clientX, event.clientY).matrixTransform(canvas.getScreenCTM().inverse());
    const over = pinAt(event);
    line.setAttribute("d", curve([start.point, [x, y]]));
    pins.forEach((pin, element) => element.classList.toggle("picked", pin === start || pin === over));
  };
  const drop = (start, event) => {
    if (!loose.isConnected) return;
    loose.remove();
    pins.forEach((_, element) => element.classList.remove("picked"));
    if (event.type === "pointercancel" || !canvas.isConnected) return;
    const end = pinAt(event);
    const { field, attribute } = { ...start, ...end };
    if (field && attribute) mapper.connect(attribute, field);
    else if (!end && start.attribute?.link) mapper.disconnect(start.attribute);
  };
  // The window is listened to, as a quick drag leaves the diagram between two events.
  canvas.addEventListener("pointerdown", (origin) => {
    const [start, press] = [pinAt(origin), new AbortController()];
    if (!start || origin.button) return;
    const release = (event) => {
      press.abort();
      drop(start, event);
    };
    addEventListener("pointermove", (event) => follow(start, origin, event), { signal: press.signal });
    for (const name of ["pointerup", "pointercancel"]) addEventListener(name, release, { signal: press.signal });
  });
}
