// Edits a group's lookups: other sources whose fields it can map.

import { edited, fill, h, icon } from "../shared/dom.js";
import { assign, choice, entriesOf, field, keyOf, text } from "../shared/forms.js";
import { button, card, emptyCard, removeButton } from "../shared/widgets.js";

const JOINS = [
  ["left", "Is loaded all the same"],
  ["inner", "Counts as not in the file"],
];
const MISSING = [
  ["empty", "Leave its fields empty"],
  ["later", "Take the first later delivery"],
  ["reject", "Reject the row"],
];
const PATTERNS = [
  ["", "As suits the source"],
  ["incremental", "The latest that has the key"],
  ["full", "Only the latest"],
];

export function lookupsTab(frame, sources) {
  const hint = "Once a lookup is saved, its fields show in the mapper under its name.";
  return frame.draw("Lookups", hint, (values) => {
    const body = h("div.stack");
    const change = (lookups) => {
      assign(values, "lookups", lookups);
      edited(draw());
    };
    const add = () => {
      change([...entriesOf(values.lookups), { source: "", on: {} }]);
      [...body.querySelectorAll(".card")].at(-1).querySelector("select").focus();
    };
    const draw = () => {
      const lookups = entriesOf(values.lookups);
      const adder = button("Add lookup", add, { icon: "plus", kind: "edits" });
      const text = "A lookup joins each row to another source, as that stood when the row was delivered.";
      return fill(
        body,
        lookups.map((lookup, index) => {
          const earlier = lookups.slice(0, index).flatMap((other) => fieldsOf(sources, other.source, nameOf(other)));
          const remove = () => change(lookups.filter((other) => other !== lookup));
          return lookupCard(lookup, sources, [...fieldsOf(sources, values.source), ...earlier], remove, draw);
        }),
        lookups.length ? h("div", adder) : emptyCard("search", "It looks nothing up", text, adder),
      );
    };
    return draw();
  });
}

const nameOf = (lookup) => lookup.name || lookup.source;

function fieldsOf(sources, name, prefix) {
  const fields = entriesOf(sources.find((source) => source.name === name)?.values.fields);
  return fields.map((entry) => [prefix, keyOf(entry)].filter(Boolean).join("."));
}

function lookupCard(lookup, sources, ownFields, remove, redraw) {
  const title = nameOf(lookup) || "the new lookup";
  return card(
    nameOf(lookup) || "New lookup",
    removeButton(`Remove ${title}`, remove),
    h(
      "div.padded.fields",
      field(
        "Looked-up source",
        choice(lookup, "source", [["", "Choose…"], ...sources.map(({ name }) => name)], redraw),
      ),
      field("Lookup name", text(lookup, "name", { placeholder: lookup.source || "That of the source" }), {
        hint: "It stands before the looked-up fields.",
      }),
      field("Deliveries that count", choice(lookup, "loadingPattern", PATTERNS), { size: "half" }),
      field("When a key is missing", choice(lookup, "whenMissing", MISSING), { size: "half" }),
      field("A row with no match", choice(lookup, "join", JOINS), { size: "half" }),
    ),
    conditions(lookup, ownFields, fieldsOf(sources, lookup.source)),
  );
}

/** Edits a lookup's conditions as a list. In the file's map, a half-typed pair could take another's place. */
function conditions(lookup, ownFields, theirFields) {
  const pairs = Object.entries(lookup.on ?? {}).map(([ours, theirs]) => ({ ours, theirs }));
  const element = h("footer.stack");
  const store = () => {
    const written = pairs.filter(({ ours, theirs }) => ours || theirs);
    lookup.on = Object.fromEntries(written.map(({ ours = "", theirs = "" }) => [ours, theirs]));
    element.querySelectorAll(".row > :first-child input").forEach((input, index) => {
      const isRepeated = input.value && pairs.slice(0, index).some(({ ours }) => ours?.trim() === input.value.trim());
      input.setCustomValidity(isRepeated ? "A field can be in only one condition." : "");
    });
  };
  const change = (edit) => () => {
    edit();
    draw();
    store();
    edited(element);
  };
  const input = (pair, key, label, choices) =>
    text(pair, key, { class: "mono", "aria-label": label, placeholder: label, choices });
  const draw = () => {
    if (!pairs.length) pairs.push({});
    return fill(
      element,
      h("strong", "Rows match where"),
      pairs.map((pair, index) =>
        h(
          "div.row",
          input(pair, "ours", "This group's field", ownFields),
          icon("both"),
          input(pair, "theirs", "The other's field", theirFields),
          removeButton(
            "Remove the condition",
            change(() => pairs.splice(index, 1)),
          ),
        ),
      ),
      h(
        "div",
        button(
          "Add condition",
          change(() => pairs.push({})),
          { icon: "plus", kind: "small edits" },
        ),
      ),
    );
  };
  element.addEventListener("input", store);
  return draw();
}
