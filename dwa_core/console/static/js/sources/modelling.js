// Drafts the objects and the group of a source, as `dwa infer` does, with the choices that only a person can make.

import { post } from "../shared/api.js";
import { dialog } from "../shared/dialogs.js";
import { address, h } from "../shared/dom.js";
import { counted } from "../shared/format.js";
import { chips, entriesOf, field, keyNames, keyOf, onEdit, text } from "../shared/forms.js";
import { live } from "../shared/live.js";
import { saving } from "../shared/saving.js";
import { poll } from "../shared/shell.js";
import { button, notice, select, toast } from "../shared/widgets.js";

const PATTERNS = [
  ["incremental", "Some rows, which add or change keys"],
  ["full", "All rows, so a missing key is deleted"],
  ["transaction", "Events, which never change"],
];

export async function showModelling({ name: source, values }) {
  const first = await post("/samples/objects", { source });
  const choices = { object: first.objects[0]?.name, key: first.key };
  let pattern = first.objects[0]?.loadingPattern ?? first.group?.loadingPattern ?? "incremental";
  // The key that the sample has shown is asked for only once it is changed, so that its doubts stay in view.
  const propose = () => {
    const key = String(choices.key) === String(first.key) ? undefined : choices.key;
    const isFirst = !key && choices.object === first.objects[0]?.name;
    return isFirst ? first : post("/samples/objects", { source, object: choices.object, key });
  };
  const outcome = live(h("div.stack.snug"), async () => described(await propose()));
  const fields = entriesOf(values.fields).filter((entry) => !`${entry.path}${entry.fieldKey}`.includes("[]"));
  const hasOwnPattern = Boolean(first.group?.loadingPattern);
  const form = h(
    "div.fields",
    { hidden: !first.objects.length },
    field("Object", text(choices, "object"), { size: "whole" }),
    field(
      "Each file has",
      select("Each file has", PATTERNS, pattern, (value) => (pattern = value)),
      { size: "whole" },
    ),
    field("Business key", chips(choices, "key", fields.map(keyOf)), {
      size: "whole",
      hint: "The fields that tell one from another, for ever.",
    }),
  );
  form.querySelector("select").disabled = hasOwnPattern;
  const refusal = h("div", { hidden: true });
  const create = async () => {
    const { objects, group } = await propose();
    const withPattern = ({ name, description, loadingPattern, ...rest }) => ({
      name,
      description,
      ...(pattern !== "incremental" && !hasOwnPattern && { loadingPattern: pattern }),
      ...rest,
    });
    const items = objects.map((object) => ({ kind: "models", values: withPattern(object) }));
    await post("/project", { items: [...items, { kind: "mappings", values: group }] });
    close();
    const next = objects.length > 0 && h("a", { href: address("/marts", { star: objects[0].name }) }, "Draft a star");
    toast([`Saved ${[...objects.map((object) => object.name), `the group ${group.name}`].join(" and ")}. `, next]);
    await poll();
  };
  const { close } = dialog(`Draft an object for ${source}`, [refusal, onEdit(form, () => outcome.update()), outcome], {
    actions: (leave) => [
      button("Cancel", leave),
      button("Save and load", () => saving(refusal, create), { kind: "primary saves", disabled: !first.group }),
    ],
  });
  outcome.update(0);
}

function described({ objects, group, questions }) {
  const line = ({ name, attributes, relations = [] }) =>
    h(
      "div",
      h("strong", name),
      ` has ${counted(attributes.length, "attribute")}, and the key `,
      keyNames({ attributes }).join(" and "),
      ".",
      relations.length > 0 && ` It belongs to ${relations.map((relation) => relation.to).join(" and ")}.`,
    );
  const mappings =
    group && h("div", "The group ", h("strong", group.name), ` has ${counted(group.mappings.length, "mapping")}.`);
  return [
    h("div.card.list", objects.map(line), mappings || h("div", "Nothing tells its rows apart, so nothing is drafted.")),
    // The form has asked that already.
    questions.filter((question) => !question.includes("loadingPattern")).map((question) => notice("busy", question)),
  ];
}
