// Edits a mart's columns, and the dimensions of a fact.

import { post } from "../shared/api.js";
import { edited, fill, h } from "../shared/dom.js";
import { assign, entriesOf, text } from "../shared/forms.js";
import { session } from "../shared/shell.js";
import { button, card, removeButton, select, table } from "../shared/widgets.js";

/** Returns a card for one list of a mart. `columns` are as for `table`, and `blank()` gives the entries to add. */
function listCard({ draft }, key, { title, noun, columns, blank, none }) {
  const body = h("fieldset", { disabled: !session.mayEdit });
  const change = (entries) => {
    assign(draft, key, entries);
    draw();
    edited(body);
  };
  const remove = (entry) =>
    removeButton(`Remove ${noun} ${entry.name ?? entry.dimension ?? ""}`.trim(), () =>
      change(draft[key].filter((other) => other !== entry)),
    );
  const add = async () => {
    const added = await blank();
    change([...entriesOf(draft[key]), ...added]);
    body.querySelector("tbody tr:last-child :is(input, select)")?.focus();
  };
  const draw = () => {
    const entries = entriesOf(draft[key]);
    fill(body, entries.length ? table([...columns, ["", remove, "tight"]], entries, "editable roomy") : none(change));
  };
  draw();
  return card(title, button(`Add ${noun}`, add, { icon: "plus", kind: "small edits" }), body);
}

export function columnsCard(workbench, known) {
  const { draft } = workbench;
  const isCalendar = draft.kind === "date";
  const listed = async () => {
    const { marts, attributes } = await post("/marts/draft", { values: draft, name: workbench.item?.name });
    const implied =
      "sql" in draft
        ? (marts[0]?.columns ?? []).filter((column) => column.purpose === "value")
        : attributes.filter((attribute) => attribute.isOwn && !attribute.isKey);
    return implied.map(({ name }) => ({ name }));
  };
  const input = (key, label, more) => (entry) => text(entry, key, { "aria-label": label, ...more });
  const name = (column) => {
    const before = column.name;
    // A column is filled by what it is called, so one with a new name has to say what fills it.
    const onchange = ({ target }) => {
      const isKnown = (wanted) => known.attributes.some((attribute) => attribute.name === wanted);
      if (column.from || column.calculation || !isKnown(before) || isKnown(column.name)) return;
      column.from = target.closest("tr").querySelector("[aria-label=From]").value = before;
    };
    return text(column, "name", { "aria-label": "Column name", list: "mart-attributes", onchange });
  };
  const versioned = (column) =>
    h("input", {
      type: "checkbox",
      "aria-label": "Keeps versions",
      checked: column.changeType === "type2",
      onchange: ({ target }) => assign(column, "changeType", target.checked && "type2"),
    });
  const columns = [
    ["Column", name],
    ["From", input("from", "From", { list: "mart-attributes", placeholder: "The same name" })],
    ["Or a calculation", input("calculation", "Calculation", { class: "mono", placeholder: "SQL" }), "wide-cell"],
    ["Type", input("dataType", "Column type", { placeholder: "As it comes" })],
    ...(draft.kind === "dimension" ? [["Keeps versions", versioned, "flag-cell"]] : []),
  ];
  const none = (change) =>
    h(
      "div.row.wrap.padded",
      h(
        "span.muted.grow",
        isCalendar
          ? "It has the columns of a calendar. Add any that you calculate from them."
          : "It has all the columns of what it is built on.",
        draft.kind === "dimension" && " None keeps versions: a change rewrites it.",
      ),
      !isCalendar && button("List them", async () => change(await listed()), { kind: "small edits" }),
    );
  // Once one column is listed, the others are no longer implied. They are listed with it, so that none is lost.
  const blank = async () => [...(draft.columns || isCalendar ? [] : await listed()), { name: "" }];
  return listCard(workbench, "columns", { title: "Columns", noun: "column", columns, blank, none });
}

export function dimensionsCard(workbench) {
  const names = workbench.items
    .filter(({ values }) => ["dimension", "date"].includes(values.kind))
    .map((item) => item.name);
  const dimension = (use) =>
    select("Dimension", [...new Set([use.dimension, ...names])], use.dimension, (name) => (use.dimension = name));
  const by = (use) => {
    const oninput = ({ target }) => {
      const parts = target.value.split(",").flatMap((part) => part.trim() || []);
      assign(use, "by", parts.length === 1 ? parts[0] : parts);
    };
    const value = [use.by ?? []].flat().join(", ");
    return text(use, "by", {
      "aria-label": "Found by",
      list: "mart-parents",
      placeholder: "Its relation",
      value,
      oninput,
    });
  };
  const columns = [
    ["Dimension", dimension],
    ["Role", (use) => text(use, "name", { "aria-label": "Role", placeholder: "The dimension's name" })],
    ["Found by", by],
    [
      "Version as of",
      (use) => text(use, "asOf", { "aria-label": "Version as of", list: "mart-times", placeholder: "Now" }),
    ],
  ];
  const unused = () =>
    names.find((name) => !entriesOf(workbench.draft.dimensions).some((use) => use.dimension === name));
  return listCard(workbench, "dimensions", {
    title: "Dimensions",
    noun: "dimension",
    columns,
    blank: () => (names.length ? [{ dimension: unused() ?? names[0] }] : []),
    none: () =>
      h(
        "p.padded.muted",
        names.length ? "It refers to no dimension." : "Save a dimension first, as a mart of its own.",
      ),
  });
}
