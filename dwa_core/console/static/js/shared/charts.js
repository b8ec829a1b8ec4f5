// Draws bar charts. Each bar is `{value, tone, title}`.

import { h } from "./dom.js";

function bars(label, points, top, kind, least) {
  return h(
    "div.bars",
    { class: kind, role: "img", "aria-label": label },
    points.map(({ value, tone, title }) =>
      h(
        "div",
        { title },
        h("i", { class: tone, style: { height: `${Math.max(least(value), (100 * value) / top)}%` } }),
      ),
    ),
  );
}

/** Returns the top of the scale: a round number whose half is round too. */
function roundedUp(largest) {
  const power = 10 ** Math.floor(Math.log10(largest || 2));
  return power * [1, 2, 4, 6, 8, 10].find((step) => step * power >= (largest || 2));
}

export function barChart(label, points, format, ends, { showsZero = false } = {}) {
  const top = roundedUp(Math.max(...points.map((point) => point.value)));
  return h(
    "div.chart",
    h(
      "div.scale",
      [top, top / 2, 0].map((value) => h("span", value ? format(value) : "0")),
    ),
    bars(label, points, top, null, (value) => (value || showsZero ? 3 : 0)),
    h(
      "div.ends",
      ends.map((text) => h("span", text)),
    ),
  );
}

export function sparkline(label, points) {
  return bars(label, points, Math.max(1e-9, ...points.map((point) => point.value)), "spark", () => 18);
}
