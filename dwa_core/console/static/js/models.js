// Draws the page /models: objects, their attributes and their relations.

import { attributesTab } from "./models/attributes.js";
import { showErd } from "./models/erd.js";
import { relationsTab } from "./models/relations.js";
import { showSql } from "./models/sql.js";
import { h, icon, parameter } from "./shared/dom.js";
import { choice, entriesOf, field, text } from "./shared/forms.js";
import { retainField } from "./shared/retention.js";
import { session, start } from "./shared/shell.js";
import { button, empty, tabs } from "./shared/widgets.js";
import { Workbench } from "./shared/workbench.js";

const PATTERNS = {
  incremental: "A file changes the keys that it has.",
  full: "A key that a file leaves out is deleted.",
  dayspan: "A file has all the keys of its days.",
  transaction: "Events: the first delivery of a key stands.",
  none: "The tables are made, and not loaded.",
};

start(async (main) => {
  const blank = () => ({ name: "", description: "", attributes: [{ name: "", businessKey: true }] });
  /** Lists every object, with the one in hand as it is being edited. */
  const objects = () => [
    ...workbench.items.filter((item) => item.name !== workbench.item?.name).map((item) => item.values),
    workbench.draft,
  ];
  const workbench = new Workbench(main, {
    kind: "models",
    noun: "object",
    blank,
    describe: ({ values }) => ({ section: values.subjectArea, mark: h("small", entriesOf(values.attributes).length) }),
    mayForce: true,
    offers: ({ problems }) =>
      problems.some(({ problem }) => problem.startsWith("orphaned mapping"))
        ? [["Remove those mappings too", { unmap: true }]]
        : [],
    overview: () =>
      empty(
        "models",
        "Model your first object",
        "An object is a thing that the business talks about, such as a customer. DWA makes its tables and keeps its history.",
        button("Add an object", () => workbench.open(null, blank()), { icon: "plus", kind: "primary edits" }),
      ),
    tools: () => [
      // Only ever back to this console, whatever the link said.
      parameter("back") !== null &&
        h("a.button", { href: `/mappings?${parameter("back")}` }, icon("left"), "Back to mappings"),
      button("Visualise", () => showErd(objects(), workbench.draft.name, { isWhole: false }), { icon: "expand" }),
      button("Full ERD", () => showErd(objects(), workbench.draft.name, { isWhole: true }), { icon: "models" }),
      workbench.item && button("Show SQL", () => showSql(workbench.item.name, workbench.isDirty), { icon: "code" }),
    ],
    editor: () => [
      properties(workbench),
      tabs({
        attributes: ["Attributes", () => attributesTab(workbench)],
        relations: ["Relations", () => relationsTab(workbench, objects)],
      }),
    ],
  });
  await workbench.start();
  return () => workbench.refresh();
});

function properties(workbench) {
  const { draft, item, items } = workbench;
  const pattern = draft.loadingPattern ?? "incremental";
  const days = entriesOf(draft.attributes)
    .filter((attribute) => /^(date|timestamp)$/i.test(attribute.dataType))
    .map((attribute) => attribute.name);
  return h(
    "fieldset.card.padded.fields",
    { disabled: !session.mayEdit },
    field(
      "Object",
      text(draft, "name", {
        readonly: Boolean(item),
        placeholder: "Customer",
        title: item && "An object keeps its name.",
      }),
    ),
    field(
      "Description",
      text(draft, "description", { required: true, placeholder: "Required. It becomes the table's comment." }),
      { size: "most" },
    ),
    field(
      "Loading pattern",
      choice(draft, "loadingPattern", Object.keys(PATTERNS), () => workbench.draw()),
      { hint: PATTERNS[pattern] },
    ),
    field("Object type", choice(draft, "objectType", ["Specific", "Combined"]), {
      hint: "Combined allows several systems.",
    }),
    field(
      "Subject area",
      text(draft, "subjectArea", {
        placeholder: "None",
        choices: items.flatMap((other) => other.values.subjectArea ?? []),
      }),
    ),
    retainField(workbench.edit),
    (pattern === "dayspan" || draft.spanAttribute) && [
      field("Span attribute", text(draft, "spanAttribute", { choices: days }), {
        hint: "The date that a row belongs to.",
      }),
      field("Span days", text(draft, "spanDays", { type: "number", min: 1, placeholder: "The days in the file" })),
    ],
  );
}
