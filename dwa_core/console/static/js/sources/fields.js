// Edits a source's fields: their names, types and classifications, and how each is read.

import { typeControl } from "../models/attributes.js";
import { post } from "../shared/api.js";
import { edited, fill, h } from "../shared/dom.js";
import { counted, matches } from "../shared/format.js";
import { assign, chips, choice, entriesOf, field, flag, isTrue, keyOf, text } from "../shared/forms.js";
import { section } from "../shared/sections.js";
import { session } from "../shared/shell.js";
import { button, card, removeButton, search, toast } from "../shared/widgets.js";
import { AMBIGUOUS_TIMES, half, readsFiles, setting } from "./settings.js";

const CATEGORIES = ["personal", "contact", "financial", "secret"];
const PARSE_AS = ["%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y %H:%M", "epochDays", "epochSeconds", "epochMillis", "base64"];
const PLAIN_KEYS = ["fieldKey", "path", "dataType", "classification", "renamedFrom"];

export function fieldsTab(workbench, sample) {
  const fields = (workbench.draft.fields = entriesOf(workbench.draft.fields));
  const [body, total] = [h("div.entries"), h("span")];
  let query = "";
  const changed = () => {
    draw();
    edited(body);
  };
  const remove = (entry) => {
    fields.splice(fields.indexOf(entry), 1);
    changed();
  };
  const add = () => {
    fields.push({ fieldKey: "" });
    changed();
    body.lastChild.querySelector("input").focus();
  };
  function draw() {
    const shown = fields.filter((values) => !values.fieldKey || matches(query, keyOf(values), values.description));
    fill(total, counted(fields.length, "field"));
    fill(
      body,
      h(
        "div.entry.titles",
        { "aria-hidden": true },
        h("span", "Name in the file"),
        h("span", "Type"),
        h("span", "Sensitive"),
      ),
      shown.map((values) => entry(values, remove)),
    );
  }
  const onsearch = (value) => {
    query = value;
    draw();
  };
  draw();
  return card(
    total,
    fields.length > 12 && search("Search fields", onsearch),
    body,
    h(
      "footer.row.edits",
      button("Add field", add, { icon: "plus" }),
      readsFiles(workbench.draft) && button("Detect fields", () => detect(workbench, sample), { icon: "spark" }),
    ),
  );
}

/** Adds the sample's fields that are not declared. A source that is not saved also loses those that it lacks. */
export async function detect(workbench, sample) {
  const given = sample.upload ?? sample.shownPath ?? sample.chosen;
  if (!given) return toast("Upload a sample first, or set a path that matches a landed file.", "warn");
  const [{ values, notes, problem }] = await post("/samples/source", { sample: given, format: workbench.draft.format });
  if (problem) return toast(`The fields could not be detected, as ${problem}`, "bad");
  const { draft, item } = workbench;
  const namesOf = (declaredField) =>
    [declaredField.fieldKey, declaredField.renamedFrom, declaredField.alsoKnownAs]
      .flat()
      .flatMap((fieldKey) => (fieldKey ? keyOf({ ...declaredField, fieldKey }).toLowerCase() : []));
  const found = new Set(values.fields.flatMap(namesOf));
  const declared = entriesOf(draft.fields).filter((declaredField) => declaredField.fieldKey);
  const kept = declared.filter((declaredField) => item || namesOf(declaredField).some((name) => found.has(name)));
  const known = new Set(kept.flatMap(namesOf));
  const added = values.fields.filter((declaredField) => !known.has(keyOf(declaredField).toLowerCase()));
  // How a saved source reads its files is not changed in passing.
  if (!item) Object.assign(draft, { ...values, ...draft }, values.format && { format: values.format });
  if (!item && !draft.name) draft.name = values.name;
  draft.fields = [...kept, ...added];
  sample.notes = notes;
  workbench.draw();
  const dropped = declared.length - kept.length;
  return toast(`Added ${counted(added.length, "field")}${dropped ? `, and removed ${dropped} that it lacks` : ""}.`);
}

function entry(values, remove) {
  const classification = section(values, "classification");
  const more = h("fieldset.fields.details", { hidden: true, disabled: !session.mayEdit });
  const show = (isOpen) => {
    if (!more.hasChildNodes()) fill(more, details(values, classification));
    more.hidden = !isOpen;
    opener.ariaExpanded = isOpen;
  };
  const name = values.fieldKey || "the new field";
  const opener = button(`More of ${name}`, () => show(more.hidden), {
    icon: "chevron",
    kind: "quiet square opener",
    "aria-expanded": false,
  });
  const others = Object.keys(values).filter((key) => !PLAIN_KEYS.includes(key));
  const onchange = ({ target }) => assign(classification, "sensitive", target.checked);
  const control = (...content) => h("fieldset", { disabled: !session.mayEdit }, content);
  const element = h(
    "div.entry",
    { role: "group", "aria-label": `Field ${keyOf(values)}` },
    control(
      text(values, "fieldKey", { "aria-label": "Field name", class: "mono", placeholder: "Name" }),
      (values.path || others.length > 0) &&
        h("small.clip", [values.path && `in ${values.path}`, ...others].filter(Boolean).join(" · ")),
    ),
    setting("dataType", control(typeControl(values))),
    control(
      h("input", { type: "checkbox", "aria-label": "Sensitive", checked: isTrue(classification.sensitive), onchange }),
    ),
    h(
      "div.row",
      opener,
      removeButton(`Remove ${name}`, () => remove(values)),
    ),
    more,
  );
  const reveal = (key) => {
    show(true);
    return element.querySelector(`[data-setting="${CSS.escape(key)}"]`);
  };
  return Object.assign(element, { key: keyOf(values), reveal });
}

function details(values, classification) {
  return [
    field("Field description", text(values, "description"), { size: "half" }),
    field("Category", text(classification, "category", { placeholder: "None", choices: CATEGORIES }), { size: "half" }),
    half("parseAs", "Parse as", text(values, "parseAs", { class: "mono", placeholder: "ISO", choices: PARSE_AS })),
    half(
      "onInvalid",
      "A bad value",
      choice(values, "onInvalid", [
        ["reject", "Rejects its row"],
        ["empty", "Loads as NULL"],
      ]),
    ),
    half("alsoKnownAs", "Also known as", chips(values, "alsoKnownAs"), "Other names that a file may have for it."),
    half("since", "In files since", text(values, "since", { type: "date" }), "Earlier deliveries may lack it."),
    half("path", "Within", text(values, "path", { class: "mono", placeholder: "customer.address or lines[]" })),
    half("fieldAlias", "Name in Published", text(values, "fieldAlias", { placeholder: "The same" })),
    half("width", "Width", text(values, "width", { type: "number", min: 1, placeholder: "In a file of fixed width" })),
    half(
      "ambiguousTime",
      "A time that occurs twice",
      choice(values, "ambiguousTime", [["", "As for its source"], ...AMBIGUOUS_TIMES]),
    ),
    setting("optional", h("div.field.half", flag(values, "optional", "A file may lack it"))),
    setting("round", h("div.field.half", flag(values, "round", "Round extra decimals"))),
  ];
}
