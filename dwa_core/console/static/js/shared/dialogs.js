// Opens modal dialogs. The browser keeps the focus inside them, and closes them on Escape.

import { h, topDialog } from "./dom.js";
import { button } from "./widgets.js";

/**
 * Opens a dialog. `actions` is given the function that closes it. `closed` resolves to what that is called with. While
 * `isDirty()`, Escape, the corner's button and leaving the page ask first.
 */
export function dialog(title, content, { actions, size, isDirty } = {}) {
  let answer;
  const close = (value) => {
    answer = value;
    element.close();
  };
  const dismiss = async () => (!isDirty?.() || (await mayDiscard(title))) && close();
  const element = h(
    "dialog",
    { class: size, "aria-label": title },
    h("header.row", h("h2.grow", title), button("Close", dismiss, { icon: "close", kind: "quiet square" })),
    h("div.stack", content),
    actions && h("footer.row", actions(close)),
  );
  const listening = new AbortController();
  // The window is listened to, as the focus leaves the dialog when its control is hidden.
  const onkeydown = (event) => {
    const { key, target, defaultPrevented } = event;
    if (topDialog() !== element || defaultPrevented) return;
    // The key is stopped, as a browser does not let a page refuse the cancel event twice in a row.
    if (key === "Escape" && isDirty?.()) {
      event.preventDefault();
      dismiss();
    }
    if (key === "Enter" && target.matches("input")) element.querySelector("footer .primary")?.click();
  };
  addEventListener("keydown", onkeydown, { signal: listening.signal });
  addEventListener("beforeunload", (event) => isDirty?.() && event.preventDefault(), { signal: listening.signal });
  const closed = new Promise((resolve) => {
    element.addEventListener("close", () => {
      listening.abort();
      element.remove();
      resolve(answer);
    });
  });
  document.body.append(element);
  element.showModal();
  element.querySelector(".stack :is(input:not([type=search]), select, textarea), footer button")?.focus();
  return { close, closed };
}

export function confirm(title, content, verb, { kind = "danger", size } = {}) {
  const actions = (close) => [button("Cancel", () => close(false)), button(verb, () => close(true), { kind })];
  return dialog(title, content, { actions, size }).closed;
}

export function mayDiscard(subject) {
  return confirm("Discard your changes?", `Your changes to ${subject} have not been saved.`, "Discard");
}
