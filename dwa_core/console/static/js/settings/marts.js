// Edits the technical columns of marts: their configurations, the overrides at each level, and what results.

import { get } from "../shared/api.js";
import { fill, h } from "../shared/dom.js";
import { Draft, fetchItems } from "../shared/draft.js";
import { badge } from "../shared/format.js";
import { choice, entriesOf, field, text } from "../shared/forms.js";
import { saving } from "../shared/saving.js";
import { poll, session } from "../shared/shell.js";
import { button, card, emptyCard, later, removeButton, select, table, toast } from "../shared/widgets.js";

const LEVELS = [
  ["connection", "Every mart"],
  ["batches", "A batch"],
  ["projects", "A project"],
];
const view = { mart: null, fetched: null };

/** Returns the tab. It waits only the first time, as after a save the forms must write into the new values at once. */
export function martsTab(draft) {
  const draw = ([known, marts]) => [
    configurations(draft, known),
    sharedOverrides(draft, known, marts),
    ofOneMart(draft, known, marts),
  ];
  const fetching = Promise.all([get("/configurations"), fetchItems("marts")]).then((all) => (view.fetched = all));
  if (!view.fetched) return fetching.then(draw);
  fetching.catch(() => {});
  return draw(view.fetched);
}

function namesOf(draft, { builtIn }) {
  return [
    ...new Set([...Object.keys(builtIn), ...entriesOf(draft.values.configurations).flatMap((row) => row.name ?? [])]),
  ];
}

function configurations(draft, { builtIn, modes }) {
  const written = entriesOf(draft.values.configurations);
  const isBuiltIn = ({ name }) => Object.hasOwn(builtIn, name);
  let rows = [
    ...Object.keys(builtIn).map((name) => written.find((row) => row.name === name) ?? { name }),
    ...written.filter((row) => !isBuiltIn(row)),
  ];
  const custom = new Set(rows.filter((row) => !isBuiltIn(row)));
  // A built-in one is written to the file only where it differs, and those that are there keep their order.
  const store = () => {
    const all = [...new Set([...written, ...rows])].filter((row) => rows.includes(row));
    draft.values.configurations = all.filter((row) => custom.has(row) || Object.keys(row).length > 1);
    draft.showDirty();
  };
  const body = h("fieldset", { disabled: !session.mayEdit, oninput: store });
  const standard = (row) => (custom.has(row) ? {} : builtIn[row.name]);
  const input = (key, title) => [
    title,
    (row) =>
      text(row, key, {
        class: "mono",
        "aria-label": `${title} of ${row.name ?? "the new one"}`,
        placeholder: key === "columnName" ? row.name : standard(row)[key],
      }),
  ];
  const mode = (key, title) => [
    title,
    (row) =>
      choice(
        row,
        key,
        [...new Set([standard(row)[key] ?? "Ignore", ...modes])],
        store,
        `${title} of ${row.name ?? "the new one"}`,
      ),
    "mode-cell",
  ];
  const change = (all) => {
    rows = all;
    store();
    draw();
  };
  const draw = () =>
    fill(
      body,
      table(
        [
          [
            "Configuration",
            (row) =>
              custom.has(row)
                ? text(row, "name", { "aria-label": "Configuration name", placeholder: "Name" })
                : h("span", { title: standard(row).description }, row.name),
          ],
          input("columnName", "Column name"),
          input("dataType", "Data type"),
          input("default", "Default"),
          [...input("sqlSourceExpression", "SQL expression"), "sql-cell"],
          mode("dimAttribute", "Dimensions"),
          mode("factAttribute", "Facts"),
          [
            "",
            (row) =>
              custom.has(row) &&
              removeButton(`Remove ${row.name ?? "the new one"}`, () => change(rows.filter((other) => other !== row))),
            "tight",
          ],
        ],
        rows,
        "editable",
      ),
    );
  const add = () => {
    const row = {};
    custom.add(row);
    change([...rows, row]);
    body.querySelector("tbody tr:last-child input").focus();
  };
  draw();
  return card(
    "Configurations",
    h("small", "The technical columns of marts. An empty field keeps what is built in."),
    body,
    h("footer.edits", button("Add configuration", add, { icon: "plus" })),
  );
}

/** Lists overrides. Each holder is a label and a map of `{Configuration}_{Field}` to values. */
function overrideList(holders, changed) {
  const rows = holders.flatMap(([label, values]) => Object.keys(values ?? {}).map((key) => ({ label, values, key })));
  const remove = ({ values, key }) => {
    delete values[key];
    changed();
  };
  if (!rows.length) return h("p.padded.muted", "Nothing is overridden here.");
  return h(
    "fieldset",
    { disabled: !session.mayEdit },
    table(
      [
        ["For", (row) => row.label],
        ["Override", (row) => h("code", row.key)],
        [
          "Value",
          ({ label, values, key }) => text(values, key, { class: "mono", "aria-label": `${key} for ${label}` }),
          "wide-cell",
        ],
        ["", (row) => removeButton(`Remove ${row.key} for ${row.label}`, () => remove(row)), "tight"],
      ],
      rows,
      "editable",
    ),
  );
}

function overrideForm(draft, known, first, add, values = {}) {
  const fields = Object.keys(known.fields);
  const onsubmit = (event) => {
    event.preventDefault();
    const [key, value] = [`${values.name}_${values.field ?? fields[0]}`, values.value];
    event.target.reset();
    Object.keys(values).forEach((name) => delete values[name]);
    add(key, value);
  };
  return h(
    "form.adds.toolbar.lookup.padded.edits",
    { onsubmit },
    first,
    field(
      "Configuration",
      text(values, "name", { required: true, choices: namesOf(draft, known), placeholder: "Search" }),
    ),
    field("Field", choice(values, "field", fields)),
    field("Value", text(values, "value", { required: true, class: "mono" })),
    h("button", "Add override"),
  );
}

function sharedOverrides(draft, known, marts) {
  const [overrides, where, typed, body] = [(draft.values.overrides ??= {}), {}, {}, h("div")];
  const add = (key, value) => {
    const holder = where.level ? ((overrides[where.level] ??= {})[where.name] ??= {}) : (overrides.connection ??= {});
    holder[key] = value;
    chooseLevel();
  };
  const chooseLevel = () => {
    delete where.name;
    draw();
  };
  function draw() {
    const noun = where.level === "batches" ? "batch" : "project";
    const named = (level, word) =>
      Object.entries(overrides[level] ?? {}).map(([name, values]) => [`the ${word} ${name}`, values]);
    fill(
      body,
      overrideForm(
        draft,
        known,
        [
          field("For", choice(where, "level", LEVELS, chooseLevel)),
          where.level &&
            field(
              `Which ${noun}`,
              text(where, "name", { required: true, choices: marts.flatMap(({ values }) => values[noun] ?? []) }),
            ),
        ],
        add,
        typed,
      ),
      overrideList(
        [["every mart", overrides.connection], ...named("batches", "batch"), ...named("projects", "project")],
        draw,
      ),
    );
    draft.showDirty();
  }
  draw();
  return card(
    "Overrides",
    h("small", "The narrowest wins: every mart, then a batch, a project, and a mart's own."),
    body,
  );
}

function ofOneMart(draft, known, marts) {
  if (!marts.length)
    return emptyCard(
      "mart",
      "There are no marts yet",
      "Add a dimension or a fact on the Marts page, and its technical columns show here.",
    );
  const [body, refusal, overrides, effect] = [h("div"), h("div.padded", { hidden: true }), h("div"), h("div")];
  const choose = (name) =>
    later(body, async () => {
      const all = await fetchItems("marts");
      return open(new Draft("marts", all.find((item) => item.name === name) ?? all[0]));
    });
  const open = (mart) => {
    const draw = () => fill(overrides, overrideList([[mart.item.name, mart.values.overrides]], changed));
    const write = async () => {
      if (!Object.keys(mart.values.overrides ?? {}).length) delete mart.values.overrides;
      const answer = await mart.save();
      toast(`Saved ${mart.item.name}.`);
      if (view.mart === mart.item.name) draw();
      later(effect, async () => inEffect((await get("/configurations")).marts[view.mart]));
      poll().then(() => draft.consequences.show(answer));
    };
    const save = () => saving(refusal, write, { draft: mart, redraw: () => (mart.isDirty ? changed() : draw()) });
    const changed = () => draw() && save();
    const add = (key, value) => {
      (mart.values.overrides ??= {})[key] = value;
      changed();
    };
    [view.mart, refusal.hidden, overrides.onchange] = [mart.item.name, true, save];
    later(effect, async () => inEffect((await get("/configurations")).marts[view.mart]));
    return [overrideForm(draft, known, null, add), refusal, draw(), effect];
  };
  choose(view.mart);
  return card(
    "One mart",
    [
      h("small", "Its own overrides are saved to its file at once."),
      select(
        "Mart",
        marts.map((item) => item.name),
        view.mart ?? marts[0].name,
        choose,
      ),
    ],
    body,
  );
}

function inEffect(columns) {
  return (
    columns &&
    table(
      [
        ["In effect", (column) => column.configuration],
        ["Column", (column) => h("code", column.column)],
        ["Data type", (column) => column.dataType],
        ["Default", (column) => h("code", column.default)],
        ["Filled as", (column) => column.mode],
        [
          "Set by",
          (column) =>
            h(
              "div.row.wrap",
              column.levels.map((level) => badge(level === "built in" ? "" : "update", level)),
            ),
        ],
      ],
      columns,
    )
  );
}
