// Gives the SVG diagrams text that fits, curves, and saving as an image.

import { h, svg } from "./dom.js";

const LARGEST_IMAGE_SIDE = 8000;
const PAINT = [
  "fill",
  "fill-opacity",
  "stroke",
  "stroke-width",
  "stroke-opacity",
  "stroke-dasharray",
  "stroke-linecap",
  "opacity",
  "visibility",
  "font-family",
  "font-size",
  "font-weight",
  "text-anchor",
  "paint-order",
];
const ruler = document.createElement("canvas").getContext("2d");
ruler.font = `600 13px ${getComputedStyle(document.body).fontFamily}`;

export const textWidth = (text) => Math.ceil(ruler.measureText(text).width);

export function label(classes, x, y, text, room = Infinity) {
  const whole = String(text);
  const share = (room * (classes.includes("note") ? 1.18 : 1)) / textWidth(whole);
  if (share >= 1) return svg(`text${classes}`, { x, y }, whole);
  const shown = `${whole.slice(0, Math.max(1, Math.floor(whole.length * share) - 1))}…`;
  return svg(`text${classes}`, { x, y }, shown, svg("title", whole));
}

/** Returns an icon as a path of its own, since a saved image cannot refer to the page's. */
export function glyph(name, x, y, size = 16, tone) {
  const d = document.querySelector(`#icon-${name} path`).getAttribute("d");
  return svg("path.glyph", { d, class: tone, transform: `translate(${x} ${y}) scale(${size / 24})` });
}

/** Returns a path through the points that is level at each of them. */
export function curve([first, ...rest]) {
  return rest.reduce(
    ({ path, from }, [x, y]) => {
      const middle = (from[0] + x) / 2;
      return { path: `${path} C${middle} ${from[1]} ${middle} ${y} ${x} ${y}`, from: [x, y] };
    },
    { path: `M${first[0]} ${first[1]}`, from: first },
  ).path;
}

/** Downloads the whole of a drawing as a PNG, in the colours that it has on the page. */
export async function saveImage(content, name) {
  const [copy, box] = [content.cloneNode(true), content.getBBox()];
  const copies = copy.querySelectorAll("*");
  content.querySelectorAll("*").forEach((original, index) => {
    const style = getComputedStyle(original);
    copies[index].removeAttribute("style");
    PAINT.forEach((property) => copies[index].setAttribute(property, style.getPropertyValue(property)));
  });
  copy.removeAttribute("transform");
  const [width, height] = [box.width + 48, box.height + 48];
  const whole = svg("svg", { width, height, viewBox: `${box.x - 24} ${box.y - 24} ${width} ${height}` }, copy);
  const image = new Image();
  image.src = URL.createObjectURL(new Blob([new XMLSerializer().serializeToString(whole)], { type: "image/svg+xml" }));
  await image.decode();
  const scale = Math.min(2, LARGEST_IMAGE_SIDE / Math.max(width, height));
  const canvas = h("canvas", { width: Math.ceil(width * scale), height: Math.ceil(height * scale) });
  const pen = canvas.getContext("2d");
  pen.fillStyle = getComputedStyle(document.body).backgroundColor;
  pen.fillRect(0, 0, canvas.width, canvas.height);
  pen.drawImage(image, 0, 0, canvas.width, canvas.height);
  URL.revokeObjectURL(image.src);
  const href = URL.createObjectURL(await new Promise((resolve) => canvas.toBlob(resolve)));
  h("a", { href, download: `${name}.png` }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60000);
}
