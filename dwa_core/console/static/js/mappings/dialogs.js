// Opens the mapper's dialogs, for a key that is missing and for suggestions.

import { dialog } from "../shared/dialogs.js";
import { address, h } from "../shared/dom.js";
import { field } from "../shared/forms.js";
import { button, select, table } from "../shared/widgets.js";
import { targetOf, titleOf } from "./edits.js";

export function askForKeys(draft) {
  const missing = structuredClone(draft.mapper.missingKeys);
  const options = [
    ["", "Choose a field…"],
    ...draft.mapper.fields.map(({ key, dataType }) => [key, `${key} (${dataType})`]),
  ];
  const [{ object }] = missing;
  const link = () => draft.link(missing).then(() => close());
  const mapAndSave = button("Map and save", link, { kind: "primary saves" });
  const check = () => (mapAndSave.disabled = missing.some((key) => !key.field));
  const picker = (key) =>
    field(
      `Source field for ${titleOf(key)}`,
      select("", options, key.field, (chosen) => {
        key.field = chosen;
        check();
      }),
    );
  const model = h(
    "a.grow",
    { href: address("/models", { name: object, back: location.search.slice(1) }) },
    `Open the model ${object}`,
  );
  const { close } = dialog(
    `Nothing is mapped to ${missing.map(targetOf).join(" or ")} yet`,
    [
      h(
        "p",
        `A business key is what tells one ${object} from another, in every file and over time. Rows cannot load until all of it is mapped.`,
      ),
      missing.map(picker),
    ],
    { actions: (leave) => [model, button("Later", () => leave()), mapAndSave] },
  );
  check();
}

export async function offerSuggestions(draft, link) {
  const { suggestions } = draft.mapper;
  const chosen = new Set(suggestions);
  const box = (suggestion) =>
    h("input", {
      type: "checkbox",
      checked: true,
      "aria-label": `Map ${targetOf(suggestion)}`,
      onchange: ({ target }) => chosen[target.checked ? "add" : "delete"](suggestion),
    });
  const list = table(
    [
      ["", box, "tight"],
      ["Field", (suggestion) => h("code", suggestion.field)],
      ["Attribute", targetOf],
    ],
    suggestions,
  );
  const actions = (close) => [
    button("Cancel", () => close()),
    button("Map these", () => close(true), { kind: "primary" }),
  ];
  const content = [
    h("p.muted", "These fields have a type that fits, and a name that is the same or near."),
    h("div.card", list),
  ];
  if ((await dialog("Suggested mappings", content, { actions }).closed) && chosen.size) await link([...chosen]);
}
