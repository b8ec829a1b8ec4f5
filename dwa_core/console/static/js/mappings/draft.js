// Holds a group while it is edited. A change is saved at once if the project stays valid, and is otherwise a draft:
// a half-made group in the files would stop every load.

import { ApiError, post } from "../shared/api.js";
import { Draft } from "../shared/draft.js";
import { sentence } from "../shared/format.js";
import { asRead } from "../shared/forms.js";
import { merge } from "../shared/merging.js";
import { session } from "../shared/shell.js";
import { reported } from "../shared/widgets.js";
import { idOf, link, replaceMapping, targetOf, unlink } from "./edits.js";

const STORAGE = "dwa-drafts";
const MOST_MESSAGES = 3;

/** Returns this browser tab's drafts, each with the saved `item` that it started from, if any, and its `values`. */
export const storedDrafts = () => JSON.parse(sessionStorage.getItem(STORAGE) ?? "[]");

/**
 * Returns the options of a save. In a project that is already stopped, mending one problem may well uncover the next.
 */
const tentatively = (item) => ({ tentative: true, force: session.problems.some(({ file }) => file === item?.file) });

/** A group that is being edited. Its `values` are only ever replaced, by values that `mapper` describes. */
export class GroupDraft extends Draft {
  /** This is what the server makes of the values: fields, links, orphans, missing keys and suggestions. */
  mapper = null;
  /** Mappings are suggested for these objects, besides those that it maps. */
  objects = [];
  /** The status also has the `error` of a save that failed. */
  status = { tone: "neutral", text: "" };
  /** These are the values before and after the latest change, while that can be undone. */
  lastChange = null;
  #changes = Promise.resolve();
  #saves = Promise.resolve();
  #unsavedMessages = [];
  #storedAs;

  /** `listener` is told when the group has `changed`, when its `status` has, and when it is `saved`. */
  constructor({ item, values }, listener) {
    super("mappings", item, structuredClone(values));
    this.listener = listener;
    this.#storedAs = item?.name ?? values.name;
  }

  link(links) {
    return this.change((values) => {
      const fieldOf = (end) => this.mapper.links.find((known) => idOf(known) === idOf(end))?.field;
      const messages = links.map((added) => link(values, added, fieldOf(added)));
      return links.length === 1 ? messages[0] : `Mapped ${links.length} attributes.`;
    });
  }

  unlink(end) {
    return this.change((values) => unlink(values, end, this.mapper.links));
  }

  /** Removes a mapping by its position in the group, where null stands for autoMap. */
  removeOrphan(position, label) {
    const orphan = asRead(this.values.mappings?.[position]);
    return this.change((values) => {
      const same = values.mappings?.find((mapping) => asRead(mapping) === orphan);
      if (position === null) delete values.autoMap;
      else replaceMapping(values, same);
      return `Removed ${label}.`;
    });
  }

  async undo() {
    await this.apply(this.lastChange.after, this.lastChange.before, "Undid that.");
    this.lastChange = null;
    this.listener.status();
  }

  /** Makes the changes that lead from `base` to `edited`. */
  apply(base, edited, message) {
    return this.change((values) => {
      const merged = structuredClone(merge(base, edited, values).values);
      Object.keys(values).forEach((key) => delete values[key]);
      Object.assign(values, merged);
      return message;
    });
  }

  /**
   * Makes a change. `edit` is given a copy of the values, and returns what it has done. This resolves once the change
   * shows, and its save follows. If the server cannot be asked, nothing changes.
   */
  change(edit) {
    return this.#inOrder(async () => {
      const [before, after] = [this.values, structuredClone(this.values)];
      const message = edit(after);
      this.mapper = await this.#described(after).catch((error) => {
        this.#tell("bad", `Nothing was changed. ${error.message}`);
        throw error;
      });
      this.values = merge(before, after, this.values).values;
      this.lastChange = { before, after };
      this.#unsavedMessages.push(message);
      this.store();
      this.listener.changed();
      this.trySaving();
    });
  }

  /** Asks again what the values mean, as other things have changed. */
  describe() {
    return this.#inOrder(async () => (this.mapper = await this.#described(this.values)));
  }

  async redescribe() {
    await this.describe();
    this.listener.changed();
  }

  /** Queues a save. Saves follow one after another, each with the newest values. */
  trySaving() {
    this.#tell("busy", `${this.#told()} Saving…`);
    return (this.#saves = this.#saves.then(() => this.#save()));
  }

  async settled() {
    await this.#changes;
    await this.#saves;
  }

  /** Goes on from what a form has saved. */
  adopt(answer, message) {
    this.lastChange = { before: this.values, after: answer.item.values };
    this.takeUp(answer.item, { dropsChanges: true });
    this.#tell("good", `${message} Saved.`);
  }

  takeUp(theirs, options) {
    super.takeUp(theirs, options);
    this.status = { tone: "neutral", text: "" };
    if (!this.isDirty) this.#unsavedMessages = [];
    this.store();
  }

  store() {
    this.forget();
    this.#storedAs = this.item?.name ?? this.values.name;
    if (this.isDirty)
      sessionStorage.setItem(STORAGE, JSON.stringify([...storedDrafts(), { item: this.item, values: this.values }]));
  }

  forget() {
    const others = storedDrafts().filter(({ item, values }) => (item?.name ?? values.name) !== this.#storedAs);
    sessionStorage.setItem(STORAGE, JSON.stringify(others));
  }

  #inOrder(step) {
    const turn = this.#changes.then(step);
    this.#changes = turn.catch(() => {});
    return turn;
  }

  #described(values) {
    return post("/mapper", { values, objects: this.objects });
  }

  async #save() {
    const [{ missingKeys, links }, told, count] = [this.mapper, this.#told(), this.#unsavedMessages.length];
    const succeed = () => {
      this.#unsavedMessages.splice(0, count);
      if (!this.#unsavedMessages.length) this.#tell("good", `${told} Saved.`);
    };
    if (!this.isDirty) return (count || this.status.tone === "busy") && succeed();
    if (!links.length) return this.#tell("warn", "Not saved yet: map a business key and at least one attribute.");
    if (missingKeys.length)
      return this.#tell("warn", `Not saved yet: nothing is mapped to ${missingKeys.map(targetOf).join(" or ")}.`);
    try {
      const answer = await this.save(tentatively(this.item));
      const [first] = answer.problems;
      if (first) return this.#tell("warn", `Not saved yet: ${first.problem}. ${first.fix}`);
      this.store();
      succeed();
      return this.listener.saved(answer);
    } catch (error) {
      return this.#tell("bad", `Not saved. ${sentence(error.message)} Still a draft: ${told}`, error);
    }
  }

  /** Returns the messages of all unsaved changes, as a save takes them all along. */
  #told() {
    const earlier = this.#unsavedMessages.length - MOST_MESSAGES;
    const more = earlier > 0 ? [`Made ${earlier} earlier change${earlier > 1 ? "s" : ""}.`] : [];
    return [...more, ...this.#unsavedMessages.slice(-MOST_MESSAGES)].join(" ");
  }

  #tell(tone, text, error) {
    this.status = { tone, text, error };
    this.listener.status();
  }
}

/** What is being typed into a form about a group. It becomes a part of the group only when it is submitted. */
export class GroupForm extends Draft {
  #base;

  constructor(group) {
    super("mappings", group.item, group.values);
    this.group = group;
    this.reset();
  }

  get isDirty() {
    return asRead(this.values) !== asRead(this.#base);
  }

  reset() {
    [this.item, this.#base, this.values] = [this.group.item, this.group.values, structuredClone(this.group.values)];
  }

  /** Takes over what has changed in the group. `values` is then a new object, so the form must be drawn again. */
  follow() {
    const { values } = merge(this.#base, this.values, structuredClone(this.group.values));
    [this.item, this.#base, this.values] = [this.group.item, this.group.values, values];
  }

  takeUp(theirs, options) {
    this.group.takeUp(theirs, options);
    if (options?.dropsChanges) this.reset();
    else this.follow();
  }

  /** Saves the form, or rejects with its problems unless the group is a draft anyway. New `values` call `redraw`. */
  async submit(message, redraw) {
    const { group } = this;
    await group.settled();
    if (group.isDirty) {
      const sent = structuredClone(this.values);
      await group.apply(this.#base, sent, message);
      this.follow();
      redraw();
      return;
    }
    const answer = await this.save(tentatively(this.item));
    if (!answer.item) throw new ApiError("The group has problems.", 400, answer.problems);
    group.adopt(answer, message);
    this.#base = group.values;
    redraw();
    group.listener.saved(answer);
    reported(() => group.redescribe());
  }
}
