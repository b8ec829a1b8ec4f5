// Draws a searchable list beside a page.

import { fill, h } from "./dom.js";
import { matches } from "./format.js";
import { button, search } from "./widgets.js";

/** Returns a sidebar, whose `show` takes entries with `name`, `section`, `mark`, `isCurrent` and `choose`. */
export function sidebar(label, ...tools) {
  const list = h("nav", { "aria-label": label });
  let [entries, query] = [[], ""];
  const entry = ({ name, mark, isCurrent, choose }) =>
    button([h("span.grow.clip", name), mark], choose, {
      "aria-current": isCurrent,
      "aria-label": name,
      tabindex: isCurrent ? 0 : -1,
    });
  const draw = () => {
    const found = entries.filter((item) => matches(query, item.name, item.section));
    const sections = [...Map.groupBy(found, (item) => item.section ?? "")].sort(([a], [b]) => a.localeCompare(b));
    fill(
      list,
      sections.map(([section, members]) => [section && h("h3.clip", section), members.map(entry)]),
      query && !found.length && h("p.padded.muted", "Nothing matches."),
    );
    if (!list.querySelector("[aria-current=true]")) list.querySelector("button")?.setAttribute("tabindex", 0);
  };
  // One tab stop, however long the list is. The arrow keys move within it.
  list.addEventListener("keydown", (event) => {
    const [step, buttons] = [{ ArrowUp: -1, ArrowDown: 1 }[event.key], [...list.querySelectorAll("button")]];
    if (!step) return;
    event.preventDefault();
    buttons[buttons.indexOf(event.target) + step]?.focus();
  });
  const onsearch = (value) => {
    query = value;
    draw();
  };
  const show = (all) => {
    const isFirst = !entries.length;
    entries = all;
    draw();
    if (isFirst) list.querySelector("[aria-current=true]")?.scrollIntoView({ block: "center" });
  };
  return Object.assign(h("aside.sidebar", search(`Search ${label.toLowerCase()}`, onsearch), tools, list), { show });
}
