// Asks for a token, a key or a sign-in, and signs out.

import { isSendable, keepSecret, wayIn } from "./api.js";
import { dialog } from "./dialogs.js";
import { address, fill, h } from "./dom.js";
import { button, empty } from "./widgets.js";

const LABEL = wayIn === "token" ? "Access token" : "Function key";
const HINT =
  wayIn === "token" ? "Enter the token that dwa serve was started with." : "The console needs to know who you are.";

/** Returns the form that stands in for a page. */
export function askForAccess(reason = HINT, proceed = () => location.reload(), target = "_self") {
  const input = h("input", { type: "password", "aria-label": LABEL, placeholder: LABEL, autocomplete: "off" });
  const remark = h("span", { role: "status" }, reason);
  const onsubmit = (event) => {
    event.preventDefault();
    // Chats and word processors put these around what is copied from them.
    const secret = input.value.replace(/^[\s\u200b‘’“”„«»]+|[\s\u200b‘’“”„«»]+$/g, "");
    if (!isSendable(secret))
      return fill(remark, secret ? "That has a character which no token or key has. Copy it again." : HINT);
    keepSecret(secret);
    return proceed();
  };
  const href = address("/.auth/login/aad", { post_login_redirect_uri: location.pathname + location.search });
  return empty(
    "lock",
    "Sign in to DWA",
    remark,
    wayIn.startsWith("sign") && h("a.button", { href, target }, "Sign in with Microsoft Entra"),
    wayIn === "signed-in"
      ? button("Continue", proceed, { kind: "primary" })
      : h("form.row", { onsubmit }, input, h("button.primary", "Continue")),
  );
}

/** Asks above the open page, so that the edits in hand outlast a changed token or an ended session. */
export function askForAccessAgain(reason) {
  const { close } = dialog(
    "Sign in again",
    askForAccess(reason, () => close(), "_blank"),
  );
}

export function signOutButton() {
  return button("Sign out", signOut, { kind: "quiet" });
}

/**
 * Signs out. The browser first asks about unsaved edits. Only if the user then leaves are the secret and the drafts
 * forgotten.
 */
function signOut() {
  const leaving = new AbortController();
  addEventListener("pagehide", () => sessionStorage.clear(), { signal: leaving.signal });
  for (const name of ["pointerdown", "keydown"]) addEventListener(name, () => leaving.abort(), { once: true });
  if (wayIn === "signed-in") location.assign("/.auth/logout");
  else location.reload();
}
