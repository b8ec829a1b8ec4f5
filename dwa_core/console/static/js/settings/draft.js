// Holds the settings while they are edited. Edits stay in the browser until they are saved.

import { consequences } from "../shared/consequences.js";
import { h, unfinishedForms } from "../shared/dom.js";
import { Draft } from "../shared/draft.js";
import { asRead } from "../shared/forms.js";
import { mayRetain } from "../shared/retention.js";
import { saveBar, saving } from "../shared/saving.js";
import { poll } from "../shared/shell.js";
import { toast } from "../shared/widgets.js";

/** Returns the values without empty sections, which the forms make so that they can write into them. */
function pruned(values) {
  const entries = Object.entries(values).map(([key, value]) => [
    key,
    value?.constructor === Object ? pruned(value) : value,
  ]);
  return Object.fromEntries(entries.filter(([, value]) => typeof value !== "object" || Object.keys(value).length));
}

export class SettingsDraft extends Draft {
  refusal = h("div", { hidden: true });
  consequences = consequences();
  showDirty = () => this.saveBar.update();

  constructor(item, drawPanels) {
    super("settings", item);
    const redraw = () => {
      this.refusal.hidden = true;
      drawPanels();
      this.showDirty();
    };
    const discard = () => {
      this.takeUp(this.item, { dropsChanges: true });
      document.querySelectorAll("form.adds").forEach((form) => form.reset());
      redraw();
    };
    const save = async () => {
      const answer = await this.save({ values: pruned(this.values) });
      redraw();
      toast("Saved the settings.");
      poll().then(() => this.consequences.show(answer));
    };
    this.saveBar = saveBar("settings", {
      isDirty: () => this.isDirty,
      discard,
      save: async () => (await mayRetain(this)) && saving(this.refusal, save, { draft: this, redraw }),
    });
    this.showDirty();
    addEventListener("beforeunload", (event) => this.isDirty && event.preventDefault());
  }

  get isDirty() {
    return asRead(pruned(this.values)) !== asRead(pruned(this.item.values)) || unfinishedForms(document).length > 0;
  }

  /** Takes up what others have saved, unless there are edits in hand. Resolves to whether it did. */
  async refresh() {
    const seen = this.item;
    const theirs = await this.fetchTheirs();
    const isNewer = seen === this.item && theirs.revision !== seen.revision && !this.isDirty;
    if (isNewer) this.takeUp(theirs, { dropsChanges: true });
    return isNewer;
  }
}
