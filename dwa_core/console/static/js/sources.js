// Draws the page /sources: which files are read, and what their rows must be like, beside what a sample then gives.

import { get } from "./shared/api.js";
import { address, h, icon, parameter, remember } from "./shared/dom.js";
import { entriesOf, field, onEdit, text } from "./shared/forms.js";
import { session, start } from "./shared/shell.js";
import { button, later, notice, reported, tabs } from "./shared/widgets.js";
import { Workbench } from "./shared/workbench.js";
import { fieldsTab } from "./sources/fields.js";
import { showModelling } from "./sources/modelling.js";
import { previewPanel } from "./sources/preview.js";
import { Sample } from "./sources/sample.js";
import { deliveriesTab, formatTab, originFields, readsFiles } from "./sources/settings.js";
import { startPage } from "./sources/start.js";

start(async (main) => {
  const sample = new Sample();
  const [starter, readers] = [h("div.stack"), h("div.stack")];
  let preview;
  const workbench = new Workbench(main, {
    kind: "sources",
    noun: "source",
    overviewTitle: "Start from a file",
    overviewIcon: "spark",
    blank: () => ({ name: "", fields: [{ fieldKey: "" }] }),
    describe: ({ values }) => ({ section: values.system, mark: h("small", entriesOf(values.fields).length) }),
    overview: () => later(starter, () => startPage(workbench, sample)),
    tools: () =>
      workbench.item && [
        h(
          "a.button",
          { href: address("/", { tab: "files", source: workbench.item.name }) },
          icon("clock"),
          "Deliveries",
        ),
        h(
          "a.button",
          { href: address("/", { tab: "rows", of: `source ${workbench.item.name}` }) },
          icon("table"),
          "Rows",
        ),
      ],
    editor() {
      sample.follow(workbench);
      const panels = tabs({
        fields: ["Fields", () => fieldsTab(workbench, sample)],
        ...(readsFiles(workbench.draft) && { format: ["Format", () => formatTab(workbench)] }),
        rules: ["Deliveries", () => deliveriesTab(workbench)],
      });
      const form = h("div.stack", properties(workbench), panels);
      form.reveal = (mend) => reveal(form, panels, mend);
      preview = session.mayEdit && readsFiles(workbench.draft) && previewPanel(workbench, sample, form.reveal);
      workbench.form = onEdit(form, () => preview && preview.update());
      return [
        workbench.item && later(readers, () => readBy(workbench)),
        h("div", { class: preview && "beside" }, form, preview),
      ];
    },
    saved: (item) => item && sample.loadsOnSave && reported(() => sample.land(item).then(() => workbench.draw())),
  });
  await workbench.start();
  if (workbench.item && parameter("setting")) {
    workbench.form.reveal({ setting: parameter("setting"), field: parameter("field") });
    remember({ setting: null, field: null });
  }
  return async () => {
    await workbench.refresh();
    if (workbench.item) later(readers, () => readBy(workbench));
    if (preview && workbench.draft && sample.isAwaited) preview.update(0);
  };
});

function properties(workbench) {
  const { draft, items } = workbench;
  const systems = items.flatMap((item) => item.values.system ?? []);
  return h(
    "fieldset.card.padded.fields",
    { disabled: !session.mayEdit },
    field("Source", text(draft, "name", { placeholder: "orders" }), { size: "half" }),
    field("System", text(draft, "system", { placeholder: "default", choices: systems }), { size: "half" }),
    originFields(workbench),
    field("Description", text(draft, "description", { placeholder: "It becomes the table's comment." }), {
      size: "whole",
    }),
  );
}

/** Names the groups that load a source, or offers to draft one. */
async function readBy(workbench) {
  const { name } = workbench.item;
  const groups = (await get("/dependents", { kind: "sources", name })).filter(
    (dependent) => dependent.kind === "mappings",
  );
  if (groups.length) {
    const links = groups.map((group) => h("a", { href: address("/mappings", { group: group.name }) }, group.name));
    return h("p.muted.row.wrap", groups.length > 1 ? "Read by the groups" : "Read by the group", links);
  }
  const draft = () => workbench.ifSaved("be modelled", (item) => showModelling(item));
  return notice(
    "busy",
    h(
      "div.row.wrap",
      h("span.grow", "No group maps this source yet, so its rows go no further than Published."),
      h("a.button.small.edits", { href: address("/mappings", { source: name }) }, "Map it by hand"),
      button("Draft an object", draft, { kind: "primary small edits" }),
    ),
  );
}

/** Opens the tab, and the field, that has a setting, and puts the focus on it. */
function reveal(form, panels, { setting, field: key }) {
  const find = () => form.querySelector(`[data-setting="${CSS.escape(setting)}"]`);
  let place = !key && find();
  if (key) {
    panels.choose("fields");
    const row = [...form.querySelectorAll(".entry")].find((entry) => entry.key === key);
    place = row?.reveal(setting);
  } else if (!place) {
    panels.choose(setting.startsWith("format.") || setting === "recordsAt" ? "format" : "rules");
    place = find();
  }
  form.querySelector(".sought")?.classList.remove("sought");
  place?.classList.add("sought");
  place?.querySelector("input, select")?.focus();
  place?.scrollIntoView({ block: "center" });
}
