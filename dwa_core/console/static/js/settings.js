// Draws the page /settings: what holds for the whole project, and what waits to be deployed.

import { martsTab } from "./settings/marts.js";
import { namingTab } from "./settings/naming.js";
import { planTab } from "./settings/plan.js";
import { retentionTab } from "./settings/retention.js";
import { testsTab } from "./settings/tests.js";
import { SettingsDraft } from "./settings/draft.js";
import { fill, h, parameter } from "./shared/dom.js";
import { fetchItems } from "./shared/draft.js";
import { onEdit } from "./shared/forms.js";
import { start } from "./shared/shell.js";
import { heading, tabs } from "./shared/widgets.js";

start(async (main) => {
  const [item] = await fetchItems("settings");
  const draft = new SettingsDraft(item, () => panels.refresh());
  const panels = tabs({
    naming: ["Naming conventions", () => namingTab(draft)],
    marts: ["Mart configurations", () => martsTab(draft)],
    retention: ["Retention", () => retentionTab(draft)],
    plan: ["Pending plan", planTab],
    tests: ["Tests", testsTab],
  });
  const page = h(
    "div.page.stack",
    heading("Settings", "How to connect, and all secrets, stay in dwa.yaml and are never shown here.", draft.saveBar),
    draft.refusal,
    draft.consequences,
    panels,
  );
  fill(main, onEdit(page, draft.showDirty));
  return async () => {
    if ((await draft.refresh()) || parameter("tab") === "plan") panels.refresh();
    draft.consequences.refresh();
  };
});
