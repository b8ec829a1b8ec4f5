// Shows what a save means for the warehouse: the loads that it pauses, and the tasks and checks that it breaks.

import { get } from "./api.js";
import { fill, h } from "./dom.js";
import { sentence } from "./format.js";
import { lookAgain, session } from "./shell.js";
import { notice } from "./widgets.js";

/** These head each kind of planned change, the gravest first. Other kinds deploy by themselves. */
const HEADLINES = {
  error: "The warehouse refuses part of the project, so that part is paused.",
  rebuild: "Loads are paused, as a change would rewrite or drop loaded values.",
  removal: "What was removed stays in the warehouse until you deploy.",
  break: "A change breaks other SQL.",
};
const MOST_CHANGES = 4;

/** Resolves to the changes that do not deploy by themselves. The page's banner tells of problems and outages. */
async function pendingChanges() {
  if (session.problems.length || session.outage) return [];
  try {
    const { isDeployed, problems } = await get("/status", { files: false });
    if (!isDeployed) lookAgain();
    return isDeployed && problems.some(({ kind }) => kind === "paused") ? (await get("/plan")).changes : [];
  } catch (error) {
    if (!error.status) lookAgain();
    return [];
  }
}

/**
 * Returns an element that is hidden while there is nothing to say. Its `show` takes the answer to a save, and its
 * `refresh` keeps what it says true. `concerns` picks among the planned changes.
 */
export function consequences(concerns = () => true) {
  const element = h("div.consequences", { hidden: true, role: "status" });
  let [leftBehind, turn, isWatching] = [[], 0, false];
  const draw = (changes) => {
    const kinds = Object.keys(HEADLINES);
    const grave = kinds.flatMap((kind) => changes.filter((change) => change.kind === kind && concerns(change)));
    const isPlanned = (name) => grave.some((change) => change.kind === "break" && change.name.endsWith(` ${name}`));
    const stale = leftBehind.filter((name) => !isPlanned(name));
    const shown = grave.filter((change, index) => index < MOST_CHANGES || change.kind === "break");
    fill(
      element,
      grave.length > 0 &&
        notice(
          grave[0].kind === "error" ? "bad" : "warn",
          h("p", h("strong", HEADLINES[grave[0].kind]), " ", h("a", { href: "/settings?tab=plan" }, "Review the plan")),
          shown.map(({ name, kind, detail }) =>
            h("p", sentence(kind === "break" ? `${name} will break: ${detail}` : `${name}: ${detail}`)),
          ),
          grave.length > shown.length && h("p", `And ${grave.length - shown.length} more.`),
        ),
      stale.length > 0 &&
        notice("warn", `The SQL of ${stale.join(", ")} may still name the old column or table. Change it there.`),
    );
    element.hidden = !element.hasChildNodes();
  };
  const ask = async () => {
    const thisTurn = ++turn;
    const changes = await pendingChanges();
    if (thisTurn === turn) draw(changes);
  };
  const show = (answer = {}) => {
    [leftBehind, isWatching] = [answer.leftBehind ?? [], true];
    return ask();
  };
  const clear = () => {
    [leftBehind, turn, isWatching] = [[], turn + 1, false];
    draw([]);
  };
  return Object.assign(element, { show, clear, refresh: () => isWatching && ask() });
}

/** Returns a page with those notices below it: always in sight, and neither covering nor moving what is edited. */
export function above(notices, page) {
  const keepFocusInSight = () => document.activeElement.closest("tr, .field")?.scrollIntoView({ block: "nearest" });
  new ResizeObserver(keepFocusInSight).observe(notices);
  return h("div.pane", page, notices);
}
