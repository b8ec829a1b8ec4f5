// Asks before a declaration is deleted, and says what still needs it.

import { get } from "./api.js";
import { confirm, dialog } from "./dialogs.js";
import { h } from "./dom.js";
import { NOUNS, pageOf } from "./pages.js";
import { button } from "./widgets.js";

/** Resolves to what the request to delete needs besides, or to nothing if the item is to stay. */
export async function askToDelete(kind, item, text) {
  const dependents = await get("/dependents", { kind, name: item.name });
  const lines = dependents.map(({ kind: dependentKind, name, need }) => {
    const noun = NOUNS[dependentKind];
    return h("p", `The ${noun} `, h("a", { href: pageOf(noun, name) }, name), ` ${need}.`);
  });
  const unmap =
    kind === "models" && dependents.length > 0 && dependents.every((dependent) => dependent.kind === "mappings");
  if (dependents.length && !unmap) {
    const content = [h("div", lines), h("p.muted", "Change or delete those first.")];
    await dialog(`${item.name} is still needed`, content, { actions: (close) => button("Close", close) }).closed;
    return null;
  }
  const content = [h("p", text), unmap && h("div", lines)];
  return (await confirm(`Delete ${item.name}?`, content, unmap ? "Delete with its mappings" : "Delete")) && { unmap };
}
