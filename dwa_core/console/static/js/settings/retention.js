// Edits how long the logs are kept, and lists the sources and objects that drop their old data.

import { address, h } from "../shared/dom.js";
import { fetchItems } from "../shared/draft.js";
import { RETAINED, retainField } from "../shared/retention.js";
import { session } from "../shared/shell.js";
import { card, table } from "../shared/widgets.js";

const LINKS = {
  sources: (name) => address("/sources", { name, setting: "retain" }),
  models: (name) => address("/models", { name }),
};

export async function retentionTab(draft) {
  const retaining = async (kind) =>
    (await fetchItems(kind)).filter((item) => item.values.retain).map((item) => ({ ...item, kind }));
  const rows = (await Promise.all(Object.keys(LINKS).map(retaining))).flat();
  const columns = [
    ["Name", ({ kind, name }) => h("a", { href: LINKS[kind](name) }, name)],
    ["Kind", ({ kind }) => (kind === "models" ? "object" : "source")],
    ["What goes", ({ kind, values }) => RETAINED[kind].loss(values.retain)],
  ];
  return [
    card("Logs", null, h("fieldset.padded.fields", { disabled: !session.mayEdit }, retainField(draft))),
    card(
      "Data",
      h("small", "It is set on each source and each object"),
      rows.length ? table(columns, rows) : h("p.padded.muted", "Every row and every version is kept."),
    ),
  ];
}
