// Draws the buttons that save, and what the user can do about a save that is refused.

import { fill, finishForms, h, topDialog } from "./dom.js";
import { sentence } from "./format.js";
import { button, notice } from "./widgets.js";

const MOST_PROBLEMS = 8;

// Only what is in front is saved: a dialog, if one is open.
addEventListener("keydown", (event) => {
  if (event.key.toLowerCase() !== "s" || !(event.ctrlKey || event.metaKey)) return;
  event.preventDefault();
  (topDialog() ?? document).querySelector("button.saves")?.click();
});

/** Returns Save and Discard. Call its `update` after each edit; the buttons stay, so no click or focus is lost. */
export function saveBar(noun, { isDirty, discard, save }) {
  const [mark, discarder] = [h("span.badge.warn", "Unsaved"), button("Discard", discard)];
  const saver = button(`Save ${noun}`, () => finishForms(document) && save(), { kind: "primary saves" });
  const update = () => {
    const isClean = !isDirty();
    mark.hidden = discarder.hidden = isClean;
    saver.ariaDisabled = String(isClean);
  };
  return Object.assign(h("div.row.edits", mark, discarder, saver), { update });
}

export function problemText({ problem, fix }) {
  return [h("strong", sentence(problem)), " ", fix];
}

/**
 * Runs `save(more)`, and resolves to whether that succeeded. A refusal shows in `place`, with its ways out.
 * `offers(error)` gives some, each as a button, or as a label and what it adds to the request. With the `draft`
 * and a function to `redraw` it, a conflict can be settled.
 */
export async function saving(place, save, options = {}, more = {}) {
  try {
    await save(more);
    place.hidden = true;
    return true;
  } catch (error) {
    if (!("status" in error)) throw error;
    const { problems, status, message } = error;
    const { mayForce, offers, draft, redraw } = options;
    const retry = ([label, added]) =>
      button(label, () => saving(place, save, options, { ...more, ...added }), { kind: "small" });
    const ways = [
      ...(offers?.(error) ?? []).map((offer) => (Array.isArray(offer) ? retry(offer) : offer)),
      ...(mayForce && problems.length
        ? [retry(["Save anyway", { force: true }]), h("small", "Nothing loads until the problems are mended.")]
        : []),
      ...(status === 409 && draft?.item ? await waysOutOfConflict(draft, redraw, place) : []),
    ];
    fill(
      place,
      notice(
        "bad",
        problems
          .slice(0, MOST_PROBLEMS)
          .map((problem) => h("div.row", h("p", problemText(problem), " ", h("small", problem.file)))),
        problems.length > MOST_PROBLEMS && h("div.row", `And ${problems.length - MOST_PROBLEMS} more.`),
        !problems.length && h("div.row", message),
        ways.length > 0 && h("div.row.wrap", ways),
      ),
    );
    place.hidden = false;
    place.scrollIntoView({ block: "nearest" });
    return false;
  }
}

async function waysOutOfConflict(draft, redraw, place) {
  const theirs = await draft.fetchTheirs().catch(() => draft.item);
  if (theirs?.revision === draft.item.revision) return [];
  const way = (label, settle) => {
    const take = () => {
      place.hidden = true;
      settle();
      return redraw();
    };
    return button(label, take, { kind: "small" });
  };
  if (!theirs) return [way("Keep mine as a new one", () => (draft.item = null))];
  const canKeepBoth = draft.isDirty && !draft.clashesWith(theirs);
  return [
    canKeepBoth && way("Add my changes to theirs", () => draft.takeUp(theirs)),
    way("Load their version", () => draft.takeUp(theirs, { dropsChanges: true })),
    draft.isDirty && !canKeepBoth && h("small", "You both changed the same value, so this drops your changes."),
  ];
}
