// Edits what each mapping does besides copying: its calculation, filter, sort order, and when it changes nothing.

import { edited, fill, h, icon } from "../shared/dom.js";
import { asRead, assign, entriesOf, isTrue, onEdit, text } from "../shared/forms.js";
import { card, copyButton, emptyCard, removeButton, select, table } from "../shared/widgets.js";
import { mappingOf, plainMapping, replaceMapping, titleOf } from "./edits.js";

const DIRECTIONS = [
  ["1", "Descending"],
  ["-1", "Ascending"],
];
const COLUMNS = [
  ["Attribute and field", "name-cell"],
  ["Calculation", "calculation-cell"],
  ["Filter"],
  ["Unchanged when"],
  ["Sort order", "order-cell"],
  ["Direction", "direction-cell"],
  ["Name as value", "flag-cell"],
];
const HINT = "A filter is what follows the field, such as <> 'test', and drops the row for the whole group.";

export function propertiesTab(frame, mapper) {
  const instances = mapper.instances().filter((instance) => instance.rank < 2);
  if (!instances.length)
    return emptyCard(
      "mappings",
      "Nothing is mapped yet",
      "Choose a model above, or connect a field in the object mapper.",
    );
  const all = instances.flatMap((instance) => instance.attributes);
  const title = `${all.filter((attribute) => attribute.link).length} of ${all.length} attributes mapped`;
  return frame.draw(title, HINT, (values) => [
    instances.map(({ title: name, attributes, mapped, total }) =>
      card(
        name,
        h("small", `${mapped} of ${total} mapped`),
        rowsTable(attributes.map((attribute) => attributeRow(values, mapper.draft, attribute))),
      ),
    ),
    rulesCard(values, mapper.draft),
  ]);
}

/** Returns a table. Each row has `cells`, and `store`, which follows each edit and says if the row is unsaved. */
function rowsTable(rows) {
  const columns = COLUMNS.map(([title, kind], index) => [title, ({ cells }) => cells[index], kind]);
  const element = table(columns, rows, ["editable", "even", "properties"]);
  element.querySelectorAll("tbody tr").forEach((row, index) => {
    const store = () => row.classList.toggle("unsaved", rows[index].store());
    onEdit(row, store);
    store();
  });
  return element;
}

function attributeRow(values, group, attribute) {
  const name = titleOf(attribute);
  const field = group.mapper.fields.find(({ key }) => key === attribute.link?.field);
  const mapping = mappingOf(values, attribute) ?? plainMapping(attribute, field?.key);
  const [isWritten, saved] = [mappingOf(group.values, attribute), mappingOf(group.item?.values ?? {}, attribute)];
  // An attribute that autoMap fills, or that nothing does, has a mapping only while that says something.
  const store = () => {
    const isNeeded = mapping.from
      ? isWritten || asRead(mapping) !== asRead(plainMapping(attribute, mapping.from))
      : "value" in mapping;
    if (Boolean(isNeeded) !== entriesOf(values.mappings).includes(mapping))
      replaceMapping(values, mapping, ...(isNeeded ? [mapping] : []));
    return asRead(isNeeded ? mapping : undefined) !== asRead(saved);
  };
  const title = h(
    "div.row",
    h("span.clip", { title: `${name}, ${attribute.dataType}` }, attribute.attribute),
    attribute.isKey && h("span.row.toned.warn", { title: "Business key" }, icon("key")),
    h("small.clip", attribute.dataType),
  );
  if (!field) {
    const constant = sql(mapping, "value", `Constant of ${name}`, { placeholder: "Load a constant" });
    return { store, cells: [[title, h("small", attribute.link ? "A constant" : "Not mapped")], constant] };
  }
  const flag = h("input", {
    type: "checkbox",
    "aria-label": `Use the field name as the value of ${name}`,
    checked: isTrue(mapping.useFieldNameAsValue),
    onchange: ({ target }) => assign(mapping, "useFieldNameAsValue", target.checked),
  });
  const origin = h(
    "div.row.muted.origin",
    h("code.clip", { title: field.key }, field.key),
    copyButton(`Copy ${field.key}`, field.key),
  );
  return {
    store,
    cells: [
      [title, origin],
      sql(mapping, "optionalCalculation", `Calculation of ${name}`),
      sql(mapping, "filter", `Filter of ${name}`),
      sql(mapping, "unchangedWhen", `Unchanged when, of ${name}`),
      ...sortControls(mapping, name),
      flag,
    ],
  };
}

function sql(mapping, key, label, more) {
  return text(mapping, key, { rows: 1, class: "grows", "aria-label": label, ...more });
}

/** Returns a sort order's rank and direction as two controls. In the file, the direction is the rank's sign. */
function sortControls(mapping, name) {
  const written = String(mapping.sortOrder ?? "");
  const form = { order: written.replace(/^-/, "") };
  const store = () => {
    const order = String(form.order ?? "");
    if (order.startsWith("-")) direction.value = "-1";
    assign(mapping, "sortOrder", /^-?\d+$/.test(order) ? Math.abs(order) * direction.value : order);
  };
  const input = text(form, "order", { type: "number", "aria-label": `Sort order of ${name}` });
  const turn = () => {
    input.value = form.order = input.value.replace(/^-/, "");
    store();
  };
  const direction = select(`Sort direction of ${name}`, DIRECTIONS, written.startsWith("-") ? "-1" : "1", turn);
  input.addEventListener("input", store);
  return [input, direction];
}

function rulesCard(values, group) {
  const body = h("div");
  const saved = entriesOf(group.item?.values.mappings).map(asRead);
  const change = (...replacement) => {
    replaceMapping(values, ...replacement);
    edited(draw());
  };
  const ruleRow = (rule) => {
    const name = `the rule on ${rule.from}`;
    const cells = [
      h("code", rule.from),
      sql(rule, "optionalCalculation", `Calculation of ${name}`, { placeholder: "To sort by" }),
      sql(rule, "filter", `Filter of ${name}`),
      null,
      ...sortControls(rule, name),
      removeButton(`Remove ${name}`, () => change(rule)),
    ];
    return { cells, store: () => !saved.includes(asRead(rule)) };
  };
  const fields = [["", "Add a rule on…"], ...group.mapper.fields.map(({ key }) => key)];
  const adder = select("Add a rule on", fields, "", (from) => {
    adder.value = "";
    change(null, { from });
  });
  function draw() {
    const rules = entriesOf(values.mappings).filter((mapping) => !mapping.to);
    return fill(body, rules.length > 0 && rowsTable(rules.map(ruleRow)));
  }
  return card("Filters and sorts on fields that are not loaded", h("div.row.edits", adder), draw());
}
