// Shows the rows of any table, with sensitive values masked.

import { get } from "../shared/api.js";
import { h, icon, parameter, remember } from "../shared/dom.js";
import { cell, number } from "../shared/format.js";
import { field } from "../shared/forms.js";
import { button, empty, emptyCard, later, select, table } from "../shared/widgets.js";

const PAGE_SIZE = 50;
const LAYERS = { core: "Core", mart: "Marts", published: "Published", ensemble: "Ensemble" };
const view = {};

/** Reads the rows that are shown again, so that none stays after it was changed or erased. */
export function refreshRows(redraw) {
  return view.reload ? view.reload() : redraw();
}

export async function rowsTab() {
  view.reload = null;
  const tables = await get("/tables");
  if (!tables.length) return emptyCard("table", "There are no tables yet", "They come with the first source.");
  const layers = Object.keys(LAYERS).flatMap((layer) => {
    const inLayer = tables.filter((listed) => listed.name.startsWith(`${layer}.`));
    return inLayer.length ? [[layer, inLayer]] : [];
  });
  const wanted = parameter("table") ?? tables.find((listed) => listed.of && listed.of === parameter("of"))?.name;
  const body = h("div");
  const open = (name) => {
    remember({ table: name, of: null, column: null, value: null });
    show({ table: name }, body);
  };
  const picker = h(
    "select",
    {
      "aria-label": "Table",
      value: wanted ?? (parameter("of") ? "" : layers[0][1][0].name),
      onchange: () => open(picker.value),
    },
    layers.map(([layer, inLayer]) =>
      h(
        "optgroup",
        { label: LAYERS[layer] },
        inLayer.map(({ name }) => h("option", name)),
      ),
    ),
  );
  const look = { table: wanted ?? picker.value, column: parameter("column"), value: parameter("value") };
  if (look.table) show(look, body);
  else body.append(empty("clock", `The ${parameter("of")} has no table yet`, "It comes with the next deploy."));
  const again = button("Read again", () => view.reload?.(), { icon: "rerun", kind: "quiet square" });
  return h("div.card", h("header", h("div.grow", picker), again), body);
}

/** Shows a table with a new search form. Reading it again keeps that form, with whatever is being typed. */
function show(look, body) {
  const kept = {};
  view.reload = () => later(body, () => page(look, body, kept));
  return view.reload();
}

async function page(look, body, kept) {
  const offset = look.offset ?? 0;
  const { columns, masked, rows } = await get("/rows", { ...look, offset, limit: PAGE_SIZE + 1 });
  const go = (changes) => show({ ...look, offset: 0, ...changes }, body);
  const title = (name) => {
    if (masked.includes(name)) return h("span.row", { title: "Masked" }, icon("lock"), name);
    const isSorted = look.sort === name;
    const sort = () => go({ sort: name, descending: isSorted && !look.descending });
    return button([name, isSorted && (look.descending ? " ↓" : " ↑")], sort, {
      kind: "sorts",
      "aria-label": `Sort by ${name}`,
    });
  };
  const shown = rows.slice(0, PAGE_SIZE);
  const searched = columns.filter((column) => !masked.includes(column));
  if (kept.columns !== JSON.stringify(searched))
    Object.assign(kept, { columns: JSON.stringify(searched), form: finder(searched, look, go) });
  const grid = table(
    columns.map((name, index) => [title(name), (row) => cell(row[index])]),
    shown,
    "dense",
  );
  // A wide table stays where it was scrolled to.
  const left = kept.grid?.scrollLeft;
  if (left) requestAnimationFrame(() => (grid.scrollLeft = left));
  kept.grid = grid;
  return [
    kept.form,
    grid,
    h(
      "footer.row.padded",
      h(
        "small.grow",
        shown.length
          ? `Rows ${number(offset + 1)} to ${number(offset + shown.length)}`
          : look.value
            ? "No row has that value."
            : "It has no rows.",
      ),
      button("Previous", () => go({ offset: offset - PAGE_SIZE }), { kind: "small", disabled: !offset }),
      button("Next", () => go({ offset: offset + PAGE_SIZE }), { kind: "small", disabled: rows.length <= PAGE_SIZE }),
    ),
  ];
}

function finder(columns, look, go) {
  if (!columns.length)
    return h("p.toolbar.muted", "Nothing shows where its values come from, so all of them are masked.");
  const column = select("Where", columns, look.column ?? columns[0], () => {});
  const value = h("input", { type: "search", value: look.value ?? "", placeholder: "Any value" });
  const onsubmit = (event) => {
    event.preventDefault();
    const wanted = { column: value.value ? column.value : null, value: value.value };
    remember({ table: look.table, ...wanted });
    go(wanted);
  };
  return h("form.toolbar.lookup", { onsubmit }, field("Where", column), field("Is", value), h("button", "Find"));
}
