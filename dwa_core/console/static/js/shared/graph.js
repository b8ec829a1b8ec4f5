// Draws a graph that can be panned, zoomed and asked about. The server says where its boxes go.

import { post } from "./api.js";
import { h, pressable, svg } from "./dom.js";
import { curve, glyph, label, saveImage, textWidth } from "./drawing.js";
import { button } from "./widgets.js";

const MARGIN = 28;
const SMALLEST_READABLE = 0.6;
const PANS = { ArrowLeft: [60, 0], ArrowRight: [-60, 0], ArrowUp: [0, 60], ArrowDown: [0, -60] };

/** Returns a node with an icon, a name and a line below it. */
export function tile(id, iconName, name, note, tone) {
  const width = Math.min(250, 62 + Math.max(textWidth(name), 0.85 * textWidth(note)));
  const content = [
    svg("rect.tint", { x: 8, y: 8, width: 30, height: 30, rx: 7 }),
    glyph(iconName, 15, 15),
    label(".title", 47, 20, name, width - 56),
    label(".note", 47, 36, note, width - 52),
  ];
  return { id, name: `${name}, ${note}`, width, height: 46, class: tone, content };
}

/** Returns the ids that can be reached from one, going only with the edges or only against them. */
export function connected(edges, id, steps = Infinity) {
  const found = new Set([id]);
  for (const [near, far] of [
    ["from", "to"],
    ["to", "from"],
  ]) {
    const [onward, seen] = [Map.groupBy(edges, (edge) => edge[near]), new Map([[id, 0]])];
    for (const [current, distance] of seen) {
      found.add(current);
      if (distance === steps) continue;
      for (const edge of onward.get(current) ?? []) if (!seen.has(edge[far])) seen.set(edge[far], distance + 1);
    }
  }
  return found;
}

/**
 * Resolves to the element of a graph. Nodes have `id`, `name`, `width`, `height`, `content`, and optionally `area` and
 * `class`. Edges have `from` and `to`, and optionally `text`, `class`, and `ends`: each "one", "many" or "arrow". A
 * click lights what is within `steps` of a node. A graph too large to read opens at the node `focus`. `view` keeps all
 * that between redraws. With a `layout` that was made beforehand, the server is not asked.
 */
export async function graph(name, nodes, allEdges, { size, gap, steps, focus, onselect, layout, view = {} } = {}) {
  const numbers = new Map(nodes.map((node, index) => [node.id, index]));
  const edges = allEdges.filter((edge) => numbers.has(edge.from) && numbers.has(edge.to));
  layout ??= await post("/layout", {
    boxes: nodes.map(({ width, height, area }) => ({ width, height, area })),
    lines: edges.map((edge) => [numbers.get(edge.from), numbers.get(edge.to)]),
    gap,
  });
  const boxes = nodes.map((node, index) => ({ ...node, x: layout.corners[index][0], y: layout.corners[index][1] }));
  const lines = edges.map((edge) => {
    const [from, to] = [numbers.get(edge.from), numbers.get(edge.to)];
    return drawEdge(edge, boxes[from], boxes[to], layout.bends[`${from}-${to}`] ?? []);
  });
  const shapes = boxes.map((box) =>
    svg(
      "g.node",
      { class: box.class, transform: `translate(${box.x} ${box.y})`, ...pressable(box.name, () => choose(box.id)) },
      svg("rect.box", { width: box.width, height: box.height, rx: 9 }),
      box.content,
    ),
  );
  const frames = layout.frames.map(([area, x, y, width, height]) =>
    svg("g.frame", svg("rect", { x, y, width, height, rx: 16 }), label("", x + 22, y + 32, area || "Other")),
  );
  const content = svg("g", frames, lines, shapes);
  const canvas = svg("svg", { role: "group", "aria-label": name, tabindex: 0 }, content);
  const camera = new Camera(canvas, content, layout, view);

  function light(id) {
    view.selected = numbers.has(id) ? id : null;
    const lit = connected(edges, id, steps);
    const isLit = ({ from, to }) => (steps === 1 ? from === id || to === id : lit.has(from) && lit.has(to));
    content.classList.toggle("has-selection", view.selected !== null);
    lines.forEach((line, index) => line.classList.toggle("lit", isLit(edges[index])));
    shapes.forEach((shape, index) => {
      shape.classList.toggle("lit", lit.has(boxes[index].id));
      shape.classList.toggle("selected", boxes[index].id === id);
    });
  }
  function choose(id) {
    if (camera.wasDragged) return;
    light(id === view.selected ? null : id);
    onselect?.(view.selected);
  }
  canvas.addEventListener("click", ({ target }) => !target.closest(".node") && view.selected && choose(null));
  shapes.forEach((shape, index) =>
    shape.addEventListener("focus", () => shape.matches(":focus-visible") && camera.centre(boxes[index], view.zoom)),
  );
  light(view.selected);
  const observer = new ResizeObserver(() => {
    if (!canvas.clientWidth) return;
    // Where the user has moved to means nothing among other boxes, or in a frame of another size.
    const scene = JSON.stringify([[...numbers.keys()], edges.length, Math.round(canvas.clientWidth / 100)]);
    if (view.zoom && view.scene === scene) return camera.move(0, 0);
    view.scene = scene;
    camera.fit();
    if (view.zoom < SMALLEST_READABLE && boxes.length) camera.openAt(boxes[numbers.get(focus) ?? 0]);
  });
  const tool = (title, icon, action) => button(title, action, { icon, kind: "quiet square" });
  const element = h(
    "div.graph",
    { class: size },
    canvas,
    h(
      "div.graph-tools.card",
      tool("Zoom in", "plus", () => camera.zoomBy(1.3)),
      tool("Zoom out", "minus", () => camera.zoomBy(1 / 1.3)),
      tool("Show all", "fit", () => camera.fit()),
      tool("Export as an image", "download", () => saveImage(content, name)),
    ),
  );
  observer.observe(element);
  const reveal = (id) => {
    light(id);
    if (numbers.has(id)) camera.centre(boxes[numbers.get(id)], Math.max(view.zoom, 0.85));
  };
  return Object.assign(element, { reveal });
}

function drawEdge({ text, class: kind, ends = [null, "arrow"] }, from, to, bends) {
  const isLoop = from === to;
  const direction = to.x + to.width <= from.x ? -1 : 1;
  const port = (box, side, shift) => [box.x + (side > 0 ? box.width : 0), box.y + box.height / 2 + shift];
  const [start, end] = [
    port(from, direction, isLoop ? 9 - from.height / 2 : 0),
    port(to, isLoop ? 1 : -direction, isLoop ? 29 - from.height / 2 : 0),
  ];
  const off = ([x, y], side) => [x + 12 * side, y];
  const mark = ([x, y], side, shape) =>
    ({
      one: `M${x + 8 * side} ${y - 5} v10`,
      many: `M${x} ${y - 6} l${11 * side} 6 l${-11 * side} 6`,
      arrow: `M${x + 7 * side} ${y - 4} l${-6 * side} 4 l${6 * side} 4`,
    })[shape] ?? "";
  const points = [start, off(start, direction), ...bends.filter(([x]) => x > start[0] + 12), off(end, -direction), end];
  const line = isLoop ? `M${start} h14 c22 0 22 20 0 20 h-14` : curve(points);
  const d = `${line} ${mark(start, direction, ends[0])} ${mark(end, isLoop ? 1 : -direction, ends[1])}`;
  const [x, y] = isLoop
    ? [start[0] + 44, start[1] - 4]
    : [0, 1].map((axis) => (points.at(-3)[axis] + points.at(-2)[axis]) / 2);
  const isFaint = from.area !== to.area;
  return svg(
    "g.edge",
    { class: [kind, isFaint && "faint"] },
    svg("path", { d }),
    text && label(".note", x, y - 6, text, Math.max(120, Math.abs(end[0] - start[0]) - 28)),
  );
}

class Camera {
  wasDragged = false;

  constructor(canvas, content, size, view) {
    Object.assign(this, { canvas, content, size, view });
    canvas.addEventListener("pointerdown", () => (this.travel = 0));
    canvas.addEventListener("pointerup", () => setTimeout(() => (this.wasDragged = false)));
    canvas.addEventListener("pointermove", ({ buttons, movementX, movementY }) => {
      if (buttons !== 1) return;
      this.travel += Math.hypot(movementX, movementY);
      this.wasDragged = this.travel > 4;
      this.move(movementX, movementY);
    });
    // Within a page the wheel scrolls that page, unless it is a pinch or Ctrl is held.
    canvas.addEventListener(
      "wheel",
      (event) => {
        if (!event.ctrlKey && !event.metaKey && !canvas.closest("dialog")) return;
        event.preventDefault();
        const { left, top } = canvas.getBoundingClientRect();
        this.zoomBy(Math.exp(-event.deltaY / 400), event.clientX - left, event.clientY - top);
      },
      { passive: false },
    );
    canvas.addEventListener("keydown", (event) => {
      const [pan, factor] = [PANS[event.key], { "+": 1.3, "-": 1 / 1.3 }[event.key]];
      if (pan) this.move(...pan);
      if (factor) this.zoomBy(factor);
      if (pan || factor) event.preventDefault();
    });
  }

  move(x, y) {
    const { view } = this;
    Object.assign(view, { x: view.x + x, y: view.y + y });
    this.content.setAttribute("transform", `translate(${view.x} ${view.y}) scale(${view.zoom})`);
    this.content.querySelectorAll(".frame").forEach((frame) => frame.style.setProperty("--zoom", view.zoom));
  }

  zoomBy(wanted, x = this.canvas.clientWidth / 2, y = this.canvas.clientHeight / 2) {
    const { view } = this;
    const factor = Math.min(2.5, Math.max(0.02, view.zoom * wanted)) / view.zoom;
    view.zoom *= factor;
    this.move((x - view.x) * (1 - factor), (y - view.y) * (1 - factor));
  }

  centre({ x, y, width, height }, zoom) {
    Object.assign(this.view, { x: this.canvas.clientWidth / 2, y: this.canvas.clientHeight / 2, zoom });
    this.move(-(x + width / 2) * zoom, -(y + height / 2) * zoom);
  }

  /** Shows a box at a size that can be read, with as little empty space in view as that leaves. */
  openAt(box) {
    const { view, size, canvas } = this;
    this.centre(box, 0.85);
    const within = (at, length, room) =>
      (length < room ? (room - length) / 2 : Math.min(MARGIN, Math.max(at, room - length - MARGIN))) - at;
    this.move(
      within(view.x, size.width * view.zoom, canvas.clientWidth),
      within(view.y, size.height * view.zoom, canvas.clientHeight),
    );
  }

  fit() {
    const [{ width, height }, { clientWidth, clientHeight }] = [this.size, this.canvas];
    const zoom = Math.min(1.1, (clientWidth - 2 * MARGIN) / width, (clientHeight - 2 * MARGIN) / height);
    this.centre({ x: 0, y: 0, width, height }, zoom);
  }
}
