// Edits `retain`. That drops data by itself at the next run, so a save that sets it asks first.

import { confirm } from "./dialogs.js";
import { field, text } from "./forms.js";

/** This gives, by kind, the label of its `retain`, and what that drops. */
export const RETAINED = {
  sources: {
    label: "Keep raw rows for",
    loss: (time) =>
      `Deliveries that are ${time} older than its newest are sealed, and lose their rows in Published. Their history stays, but can no longer be rebuilt or retracted.`,
  },
  models: {
    label: "Keep past versions for",
    loss: (time) => `Versions that ended ${time} before its newest delivery are dropped, from its marts too.`,
  },
  settings: {
    label: "Keep logs for",
    loss: (time) => `The records of loads, tasks and checks are dropped once they are ${time} old.`,
  },
};

export function retainField({ kind, values }, size) {
  const hint = kind === "models" ? "Such as 90d. 0d keeps no history." : "Such as 90d.";
  return field(RETAINED[kind].label, text(values, "retain", { placeholder: "For ever" }), { size, hint });
}

/** Resolves to whether a Draft may be saved. */
export async function mayRetain({ kind, values: { retain }, item }) {
  if (!retain || !item || retain === item.values.retain) return true;
  const text = `${RETAINED[kind].loss(retain)} This starts with the save, and cannot be undone.`;
  return Boolean(await confirm(`${RETAINED[kind].label} ${retain} only?`, text, "Save and drop"));
}
