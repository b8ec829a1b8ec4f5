// Runs what every page has: signing in, the project's problems, and noticing that something has changed.

import { askForAccess, askForAccessAgain, signOutButton } from "./access.js";
import { get, hasSecret, put, wayIn } from "./api.js";
import { dialog } from "./dialogs.js";
import { fill, h } from "./dom.js";
import { badge, counted, sentence } from "./format.js";
import { problemText, saving } from "./saving.js";
import { button, empty, notice, toast } from "./widgets.js";

const POLL_MILLISECONDS = ["open", "token"].includes(wayIn) ? 700 : 5000;
const TARGETS = {
  duckdb: "DuckDB",
  postgres: "PostgreSQL",
  snowflake: "Snowflake",
  databricks: "Databricks",
  sqlserver: "SQL Server",
  fabric: "Fabric",
};
const main = document.getElementById("main");

/** This holds the latest answer of /api/pulse. */
export const session = {};
export const engineName = (type) => TARGETS[type] ?? type;
let refresh, shownState, isStale, wasRefused, polling;

/** Asks for one more refresh though the pulse has not changed, as a page does while it shows work under way. */
export function lookAgain() {
  isStale = true;
}

/** Starts a page. `open` draws it into an element, and returns what to call when something has changed. */
export async function start(open) {
  if (!["open", "signed-in"].includes(wayIn) && !hasSecret()) return fill(main, askForAccess());
  try {
    await takePulse();
    refresh = await open(main);
  } catch (error) {
    if (error.status === 401) return fill(main, askForAccess(error.message));
    fill(
      main,
      empty(
        "warning",
        "The console cannot open",
        error.message,
        button("Try again", () => location.reload()),
      ),
    );
    if (!("status" in error)) throw error;
    return;
  }
  document.body.dataset.ready = "true";
  // A hidden tab asks nothing, so that it keeps no function app awake.
  for (;;) {
    await new Promise((resolve) => setTimeout(resolve, POLL_MILLISECONDS));
    if (!document.hidden) await poll();
  }
}

/**
 * Refreshes the page if anything has changed. Polls run in turn, so that a slow answer is never drawn over a newer one.
 */
export function poll() {
  return (polling = Promise.allSettled([polling]).then(pollOnce));
}

async function pollOnce() {
  const before = session.activity;
  try {
    await takePulse();
    wasRefused = false;
    if (session.activity === before && !isStale) return;
    isStale = false;
    await refresh?.();
  } catch (error) {
    if (!("status" in error)) return reportError(error);
    // What failed to come is asked for again with the next pulse.
    [shownState, isStale] = [null, true];
    const signIn = () => askForAccessAgain(error.message);
    const isRefused = error.status === 401;
    const way = isRefused && button("Sign in", signIn, { kind: "link" });
    fill(document.getElementById("notices"), notice("bad", error.message, " ", way));
    if (isRefused && !wasRefused) signIn();
    wasRefused = isRefused;
  }
}

async function takePulse() {
  Object.assign(session, await get("/pulse"));
  const { user, mayEdit, environment, target, problems, outage } = session;
  const state = JSON.stringify({ ...session, activity: null });
  if (state === shownState) return;
  shownState = state;
  document.body.classList.toggle("reader", !mayEdit);
  fill(
    document.getElementById("session"),
    !mayEdit && badge("", "Read only"),
    wayIn === "signed-in" && h("span.muted", user),
    badge(
      outage || !target ? "failed" : "current",
      [environment, target ? engineName(target) : "Stopped"].filter(Boolean).join(" · "),
    ),
    wayIn !== "open" && signOutButton(),
  );
  fill(
    document.getElementById("notices"),
    problems.length > 0 &&
      notice(
        "bad",
        `The project has ${counted(problems.length, "problem")}, and nothing loads until it is mended. `,
        button("Show problems", () => dialog("Problems in the project", problemList(), { size: "wide" }), {
          kind: "link",
        }),
      ),
    outage && notice("bad", h("strong", "Loading has stopped. "), sentence(outage)),
  );
}

function problemList() {
  return h(
    "div.card.list",
    session.problems
      .slice(0, 100)
      .map((problem) =>
        h(
          "div.row",
          h("div.grow", h("p", problemText(problem)), h("small.mono", `${problem.file}:${problem.line}`)),
          problem.file.includes("/") &&
            button("Edit file", () => editText(problem.file, problem.line), { icon: "edit", kind: "small edits" }),
        ),
      ),
  );
}

/** Returns what a page shows in place of all that needs a valid project. */
export function stopped() {
  return [
    empty("warning", "The project needs mending", "This comes back as soon as its problems are gone."),
    problemList(),
  ];
}

export async function editText(path, line = 1) {
  let [revision, opened] = [];
  const editor = h("textarea", {
    rows: 22,
    wrap: "off",
    spellcheck: "false",
    "aria-label": path,
    readonly: !session.mayEdit,
  });
  const refusal = h("div", { hidden: true });
  const load = async () => {
    ({ text: editor.value, revision } = await get("/text", { path }));
    [opened, refusal.hidden] = [editor.value, true];
  };
  const save = async (more) => {
    const text = editor.value;
    ({ revision } = await put("/text", { path, revision, text, ...more }));
    opened = text;
    if (editor.value === text) document.querySelectorAll("dialog").forEach((open) => open.close());
    toast(`Saved ${path}.`);
    await poll();
  };
  const offers = ({ status }) => (status === 409 ? [button("Load their version", load, { kind: "small" })] : []);
  const actions = (close) => [
    button("Cancel", close),
    session.mayEdit &&
      button("Save file", () => saving(refusal, save, { mayForce: true, offers }), { kind: "primary saves" }),
  ];
  await load();
  dialog(path, [refusal, editor], { actions, size: "wide", isDirty: () => editor.value !== opened });
  const offset = opened.split("\n", line - 1).reduce((total, text) => total + text.length + 1, 0);
  editor.setSelectionRange(offset, offset);
  editor.scrollTop = (line - 8) * (editor.scrollHeight / Math.max(22, opened.split("\n").length));
}
