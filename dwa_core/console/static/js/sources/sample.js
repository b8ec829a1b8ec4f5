// Holds the file that the edited source is tried on. One that is uploaded stays in this tab until it is loaded.

import { ApiError, post } from "../shared/api.js";
import { h, icon, parameter, remember } from "../shared/dom.js";
import { number } from "../shared/format.js";
import { poll } from "../shared/shell.js";
import { reported, toast } from "../shared/widgets.js";

const MOST_BYTES = 20_000_000;

export class Sample {
  /** This is an upload, as its name and its Base64; a landed path; or null for the newest that the source matches. */
  chosen = parameter("sample");
  /** These are the notes from drafting it. */
  notes = [];
  /** This is the path that the preview shows. */
  shownPath = null;
  /** These say whether the upload is to be loaded with the first save, and whether it can be. */
  isWanted = true;
  mayLand = false;
  #edit;
  #name = parameter("name");
  #isForNext = false;

  get upload() {
    return this.chosen?.content === undefined ? null : this.chosen;
  }

  /** Returns whether the preview has yet to find the file that it is to show. */
  get isAwaited() {
    return this.chosen ? !this.upload && this.chosen !== this.shownPath : !this.shownPath;
  }

  get loadsOnSave() {
    return Boolean(this.upload && this.isNew && this.isWanted && this.mayLand);
  }

  /** Sets the sample of the new source that is about to be opened. */
  prepare(chosen, notes) {
    Object.assign(this, { chosen, notes, isWanted: true });
    this.#isForNext = true;
  }

  /** Forgets the sample once another source is in hand. */
  follow({ edit, item }) {
    if (edit !== this.#edit) {
      if (!this.#isForNext && !(item && item.name === this.#name)) this.choose(null);
      this.isNew = !item;
    }
    [this.#edit, this.#name, this.#isForNext] = [edit, item?.name, false];
  }

  choose(chosen) {
    Object.assign(this, { chosen, notes: [], shownPath: null, mayLand: false });
    remember({ sample: null });
  }

  async land({ name }) {
    const { path } = await post("/samples/land", { source: name, file: this.upload });
    this.choose(path);
    this.isNew = false;
    toast(`${path} has landed.`);
    await poll();
  }
}

async function uploadOf(file) {
  if (file.size > MOST_BYTES)
    throw new ApiError(`${file.name} has over ${number(MOST_BYTES)} bytes. Put it where files land, and pick it.`, 413);
  const reader = new FileReader();
  await new Promise((resolve, reject) => {
    reader.onload = resolve;
    reader.onerror = () => reject(new ApiError(`${file.name} cannot be read. Choose a file, and not a folder.`, 0));
    reader.readAsDataURL(file);
  });
  return { name: file.name, content: file.size ? reader.result.slice(reader.result.lastIndexOf(",") + 1) : "" };
}

/** Returns a button that asks for a file. One that is dropped on `zone` counts too. */
export function uploadButton(label, take, { kind, zone } = {}) {
  const read = async (file) => {
    element.ariaBusy = "true";
    if (file) await reported(async () => take(await uploadOf(file)));
    [element.ariaBusy, input.value] = ["false", ""];
  };
  const input = h("input", { type: "file", "aria-label": label, onchange: () => read(input.files[0]) });
  const element = h("label.upload.edits", { class: kind }, icon("upload"), label, input);
  for (const name of zone ? ["dragover", "dragleave", "drop"] : []) {
    zone.addEventListener(name, (event) => {
      event.preventDefault();
      zone.classList.toggle("drop-here", name === "dragover");
      if (name === "drop") read(event.dataTransfer.files[0]);
    });
  }
  return element;
}
