// Draws a list of declarations with an editor beside it. Edits stay in the browser until they are saved.

import { above, consequences } from "./consequences.js";
import { askToDelete } from "./dependents.js";
import { confirm, mayDiscard } from "./dialogs.js";
import { fill, h, parameter, remember, topDialog, unfinishedForms } from "./dom.js";
import { Draft, fetchItems } from "./draft.js";
import { asRead, onEdit } from "./forms.js";
import { mayRetain } from "./retention.js";
import { saveBar, saving } from "./saving.js";
import { editText, lookAgain, poll } from "./shell.js";
import { sidebar } from "./sidebar.js";
import { button, heading, removeButton, toast } from "./widgets.js";

export class Workbench {
  items = [];
  /** This is the Draft that is being edited, or null while the page shows its overview. */
  edit = null;
  #writes = 0;

  /**
   * `page` has the `kind` and `noun` of its items, and these functions: `blank()` gives a new one, `editor()` and
   * `overview()` the content, and `describe(item)` a sidebar entry. It may have `tools()`, `isLocked()`,
   * `beforeSave()`, which resolves to whether to go on, `saved(item)`, and `mayForce` and `offers` as for `saving`.
   */
  constructor(main, page) {
    this.page = page;
    this.saveBar = saveBar(page.noun, {
      isDirty: () => this.isDirty,
      discard: () => this.show(this.#listed(this.item), this.item ? null : page.blank()),
      save: () => this.save(),
    });
    this.refusal = h("div", { hidden: true });
    this.consequences = consequences();
    this.content = onEdit(h("section.stack"), () => this.showDirty());
    this.sidebar = sidebar(
      `${page.noun}s`,
      button(`Add ${page.noun}`, () => this.open(null, page.blank()), { icon: "plus", kind: "edits" }),
      page.overviewTitle &&
        button(page.overviewTitle, () => this.open(null, null), { icon: page.overviewIcon, kind: "quiet" }),
    );
    addEventListener("beforeunload", (event) => this.isDirty && event.preventDefault());
    fill(main, h("div.split", this.sidebar, above(this.consequences, this.content)));
  }

  /** Returns the item as it was saved when the user saw it, or null for a new one. */
  get item() {
    return this.edit?.item ?? null;
  }

  /** Returns the values as they are being edited. */
  get draft() {
    return this.edit?.values ?? null;
  }

  get isDirty() {
    if (!this.edit) return false;
    const hasChanged = this.item ? this.edit.isDirty : asRead(this.draft) !== asRead(this.page.blank());
    return hasChanged || unfinishedForms(this.content).length > 0;
  }

  /** Loads the items, and draws the page once `alongside`, the promise of what else it needs, has resolved. */
  async start(alongside) {
    await Promise.all([this.fetchItems(), alongside]);
    this.show(this.items.find((item) => item.name === parameter("name")) ?? this.#first());
  }

  async fetchItems() {
    this.items = await fetchItems(this.page.kind);
  }

  /** Takes up what others have saved, but never over an edit in hand, nor behind a dialog that may be about it. */
  async refresh() {
    const seen = this.item;
    await this.fetchItems();
    this.consequences.refresh();
    const newest = this.#listed(this.item);
    const isOutdated = this.item && newest?.revision !== this.item.revision && !this.isDirty;
    if (!this.edit) return this.#first() ? this.show(this.#first()) : this.draw();
    this.drawSidebar();
    if (!isOutdated) return null;
    // A list that was asked for before a save is older than what is in hand.
    if (topDialog() || this.#writes || seen !== this.item) return lookAgain();
    return this.show(newest ?? this.#first());
  }

  async open(item, values) {
    if (this.isDirty && !(await mayDiscard(this.draft.name || `the new ${this.page.noun}`))) return;
    this.consequences.clear();
    this.show(this.#listed(item), values);
    if (values) this.content.querySelector("input")?.focus();
  }

  show(item, values = null) {
    this.edit = item || values ? new Draft(this.page.kind, item ?? null, values) : null;
    this.refusal.hidden = true;
    this.draw();
  }

  draw() {
    const { item, page } = this;
    remember({ name: item?.name });
    this.drawSidebar();
    if (!this.edit) return fill(this.content, page.overview());
    const file =
      item && button(item.file, () => editText(item.file), { kind: "link mono", title: "Open the file as text" });
    const remove = item && !page.isLocked?.() && removeButton(`Delete ${page.noun}`, () => this.remove());
    fill(this.content, () => [
      heading(item?.name ?? `New ${page.noun}`, file ?? "Not saved yet", page.tools?.(), remove, this.saveBar),
      this.refusal,
      page.editor(),
    ]);
    return this.showDirty();
  }

  drawSidebar() {
    this.sidebar.show(
      this.items.map((item) => ({
        name: item.name,
        isCurrent: item.name === this.item?.name,
        choose: () => this.open(item),
        ...this.page.describe(item),
      })),
    );
  }

  showDirty() {
    this.saveBar.update();
  }

  /** Runs an action on the saved item. Unsaved edits are saved first, if the user agrees. */
  async ifSaved(verb, action) {
    const { edit } = this;
    if (this.isDirty) {
      const text = `Only a saved ${this.page.noun} can ${verb}, and ${this.item.name} has changes that are not saved.`;
      if (!(await confirm("Save your changes first?", text, `Save and ${verb}`, { kind: "primary" }))) return;
      if (!(await this.#save(edit))) return;
    }
    await action(edit.item);
  }

  async save() {
    const { edit, page } = this;
    if ((await page.beforeSave?.()) !== false) await this.#save(edit);
  }

  async #save(edit) {
    return (await mayRetain(edit)) && this.#write(edit, (more) => edit.save(more));
  }

  async remove() {
    const { edit } = this;
    await edit.settled();
    const text = `It is removed from ${edit.item.file}. What is already in the warehouse stays until a rebuild.`;
    const consent = await askToDelete(edit.kind, edit.item, text);
    if (consent) await this.#write(edit, (more) => edit.remove({ ...consent, ...more }));
  }

  /** Saves or deletes, and resolves to whether that succeeded. Another item may be opened meanwhile. */
  #write(edit, write) {
    const attempt = async (more) => {
      const before = edit.item;
      this.#writes++;
      const answer = await write(more).finally(() => this.#writes--);
      this.items = [...this.items.filter(({ name }) => name !== before?.name), ...(answer.item ? [answer.item] : [])];
      this.items.sort((a, b) => a.name.localeCompare(b.name));
      if (this.edit !== edit) this.drawSidebar();
      else if (answer.item) this.draw();
      else this.show(this.#first());
      this.refusal.hidden = true;
      toast(answer.item ? `Saved ${answer.item.name}.` : `Deleted ${before.name}.`);
      this.page.saved?.(answer.item);
      poll().then(() => this.consequences.show(answer));
    };
    const guarded = (more) =>
      attempt(more).catch((error) => {
        if (this.edit !== edit) toast(`${edit.values.name} was not saved. ${error.message}`, "bad");
        throw error;
      });
    const { mayForce, offers } = this.page;
    return saving(this.refusal, guarded, { mayForce, offers, draft: edit, redraw: () => this.draw() });
  }

  #listed(item) {
    return item && this.items.find((listed) => listed.name === item.name);
  }

  #first() {
    return this.page.overviewTitle ? null : this.items[0];
  }
}
