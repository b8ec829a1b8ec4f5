// Opens the dialogs for a group's own settings: which rows it loads, and how it dates, orders and replaces them.

import { confirm, dialog } from "../shared/dialogs.js";
import { fill, h } from "../shared/dom.js";
import { chips, choice, field, isTrue, text } from "../shared/forms.js";
import { saving } from "../shared/saving.js";
import { button, notice, toggle } from "../shared/widgets.js";
import { GroupForm } from "./draft.js";
import { targetOf } from "./edits.js";

const PATTERNS = [["", "As each object says"], "incremental", "full", "dayspan", "transaction", "none"];
const DUPLICATES = [
  ["reject", "Are rejected"],
  ["last", "The last one wins"],
];

/** Resolves to the values of a new group, or to nothing if it is cancelled. */
export function newGroup(source, taken) {
  const [values, refusal] = [{ name: "", description: "", source }, h("div", { hidden: true })];
  const actions = (close) => [
    button("Cancel", () => close()),
    button("Create group", () => isNamed(values, taken, refusal) && close(values), { kind: "primary saves" }),
  ];
  const content = [refusal, h("div.fields", nameFields(values, "whole", "whole"))];
  return dialog("New mapping group", content, { actions, isDirty: () => values.name || values.description }).closed;
}

/** Opens a group's dialog, which stays until it is saved. Resolves to "deleted" if the group was deleted. */
export async function editGroup(group, taken) {
  await group.settled();
  const [form, refusal, body] = [new GroupForm(group), h("div", { hidden: true }), h("div.stack")];
  const draw = () => fill(body, sections(form.values, group.mapper, draw));
  const redraw = () => {
    draw();
    return group.redescribe();
  };
  const submit = async () => {
    if (!isNamed(form.values, taken, refusal)) return;
    const save = () => form.submit("Changed the group.", () => (form.isDirty ? draw() : close()));
    if (form.isDirty) await saving(refusal, save, { draft: form, redraw });
    else close();
  };
  const remove = async () => {
    const text = "Its mappings are removed. What it has loaded stays in the warehouse until a rebuild.";
    if (!(await confirm(`Delete ${group.values.name}?`, text, "Delete"))) return;
    if (await saving(refusal, () => form.item && form.remove(), { draft: form, redraw })) close("deleted");
  };
  const actions = (leave) => [
    h("div.grow", button("Delete group", remove, { icon: "trash", kind: "quiet" })),
    button("Cancel", () => leave()),
    button("Save group", submit, { kind: "primary saves" }),
  ];
  const options = { actions, size: "wide", isDirty: () => form.isDirty };
  const { close, closed } = dialog("Edit the mapping group", [refusal, draw()], options);
  return closed;
}

function isNamed(values, taken, refusal) {
  values.name = values.name?.trim() ?? "";
  const problem =
    !values.name || !values.description?.trim()
      ? "A group needs both a name and a description."
      : taken.includes(values.name) && `There is a group ${values.name} already. Choose another name.`;
  refusal.hidden = !problem;
  fill(refusal, problem && notice("bad", problem));
  return !problem;
}

function nameFields(values, nameSize, descriptionSize) {
  return [
    field("Group name", text(values, "name", { required: true }), { size: nameSize }),
    field("Group description", text(values, "description", { required: true }), { size: descriptionSize }),
  ];
}

function sections(values, mapper, redraw) {
  const { fields = [], links = [] } = mapper ?? {};
  const keys = fields.filter((shown) => !shown.isProvided).map((shown) => shown.key);
  const times = fields.filter((shown) => keys.includes(shown.key) && /^(date|timestamp)/i.test(shown.dataType));
  const code = (label, key, placeholder, hint, { size, ...more } = {}) =>
    field(label, text(values, key, { class: "mono", placeholder, ...more }), { hint, size });
  const time = (label, key, placeholder, hint) =>
    code(label, key, placeholder, hint, { choices: times.map((shown) => shown.key) });
  const section = (title, ...content) => h("section.fields", h("h3.field.whole.muted", title), content);
  const hasSpan = values.loadingPattern === "dayspan" || values.spanAttribute || values.spanDays;
  const holdKeys = (holds) => (holds ? delete values.holdsKeys : (values.holdsKeys = false));
  return [
    h("div.fields", nameFields(values, null, "most")),
    section(
      "Rows",
      field("Loading pattern", choice(values, "loadingPattern", PATTERNS, redraw)),
      field("Rows that disagree", choice(values, "onDuplicate", DUPLICATES)),
      code("Where", "where", "All rows", "Other rows count as not in the file.", { size: "half" }),
      hasSpan && [
        code("Span attribute", "spanAttribute", "As the object says", "The date that a row belongs to."),
        code("Span days", "spanDays", "As the object says", null, { type: "number" }),
      ],
      field("Replace by", chips(values, "replaceBy", links.map(targetOf)), {
        size: "whole",
        hint: "A delivery has all rows of each value that it mentions: a resent order deletes its missing lines.",
      }),
    ),
    section(
      "When rows are true",
      time("Effective from", "effectiveFrom", "The delivery time", "A field that dates each row."),
      time("Effective to", "effectiveTo", "The next version", "A field with the time at which it ends."),
      time("Effective through", "effectiveThrough", "The next version", "Or a field with its last day."),
    ),
    section(
      "A change feed",
      code("Delete when", "deleteWhen", "Never", "Such as op = 'D'."),
      code("Truncate when", "truncateWhen", "Never", "The row deletes every key before it."),
      field("Sequence by", chips(values, "sequenceBy", keys), {
        size: "half",
        hint: "Fields that order a key's events across deliveries, such as a log position.",
      }),
    ),
    section(
      "Beside other groups",
      code("Priority", "priority", "0", "The highest wins a shared attribute.", { type: "number" }),
      code("Since", "since", "Always", "It holds keys from then, such as 2026-03-01."),
      code("Until", "until", "Always", "It holds keys only before then."),
      h(
        "div.field",
        toggle("Holds keys", isTrue(values.holdsKeys ?? true), holdKeys),
        h("small", "If not, it adds attributes but keeps no key alive."),
      ),
    ),
  ];
}
