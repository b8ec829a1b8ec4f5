// Holds a declaration while it is edited. Every write goes through here, and carries the revision that its user saw.

import { get, put } from "./api.js";
import { asRead, entriesOf } from "./forms.js";
import { merge, SAVED_NAME } from "./merging.js";

/** This gives, by kind, the list whose entries keep their column when they are renamed, and the key of their names. */
const RENAMED = { models: ["attributes", "name"], sources: ["fields", "fieldKey"], marts: ["columns", "name"] };

export async function fetchItems(kind) {
  return (await get(`/project/${kind}`)).sort((a, b) => a.name.localeCompare(b.name));
}

export class Draft {
  #writes = Promise.resolve();

  /** Takes the saved `item` that the user saw, or null for a new item. Forms write into `values`. */
  constructor(kind, item, values) {
    Object.assign(this, { kind, item });
    this.values = values ?? this.#copyOf(item);
  }

  get isDirty() {
    return !this.item || asRead(this.values) !== asRead(this.item.values);
  }

  /**
   * Saves, and resolves to the server's answer. `values` is then a new object, which keeps whatever was typed
   * meanwhile.
   */
  save(more = {}) {
    return this.#inTurn(async () => {
      const [typed, names] = [structuredClone(this.values), this.#names(this.values)];
      const answer = await this.#write({ ...this.#withRenames(), ...more });
      if (!answer.item) return answer;
      names.forEach((name, entry) => (entry[SAVED_NAME] = name));
      this.item = answer.item;
      this.values = merge(typed, this.values, this.#copyOf(this.item)).values;
      return answer;
    });
  }

  remove(more = {}) {
    return this.#inTurn(() => this.#write({ values: null, ...more }));
  }

  /** Resolves once no write is under way. */
  settled() {
    return this.#writes;
  }

  /** Resolves to the item as it is saved now, under a new name too; or to nothing if it is gone. */
  async fetchTheirs() {
    const [items, name] = [await fetchItems(this.kind), this.item?.name];
    return items.find((item) => item.name === name) ?? items.find((item) => name && item.values.renamedFrom === name);
  }

  clashesWith(theirs) {
    return merge(this.item.values, this.values, theirs.values).clashes;
  }

  /** Switches to someone else's version, with the unsaved changes on top of it, unless they are to be dropped. */
  takeUp(theirs, { dropsChanges = false } = {}) {
    const copy = this.#copyOf(theirs);
    this.values = dropsChanges ? copy : merge(this.item.values, this.values, copy).values;
    this.item = theirs;
  }

  #inTurn(write) {
    const turn = this.#writes.then(write);
    this.#writes = turn.catch(() => {});
    return turn;
  }

  #write(edit) {
    return put(`/project/${this.kind}`, { name: this.item?.name, revision: this.item?.revision, ...edit });
  }

  #copyOf(item) {
    const values = structuredClone(item.values);
    this.#names(values).forEach((name, entry) => (entry[SAVED_NAME] = name));
    return values;
  }

  #names(values) {
    const [list, key] = RENAMED[this.kind] ?? [];
    return new Map(entriesOf(values[list]).map((entry) => [entry, String(entry[key] ?? "").trim()]));
  }

  #withRenames() {
    const [list] = RENAMED[this.kind] ?? [];
    const renamed = new Map(
      [...this.#names(this.values)].filter(([entry, name]) => name && entry[SAVED_NAME] && entry[SAVED_NAME] !== name),
    );
    if (!renamed.size) return { values: this.values };
    const marked = (entry) => (renamed.has(entry) ? { ...entry, renamedFrom: entry[SAVED_NAME] } : entry);
    return {
      values: { ...this.values, [list]: this.values[list].map(marked) },
      renames: Object.fromEntries([...renamed].map(([entry, name]) => [entry[SAVED_NAME], name])),
    };
  }
}
