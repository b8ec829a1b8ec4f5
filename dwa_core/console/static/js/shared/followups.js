// Shows when tasks and checks run and what holds them up, and runs them again.

import { get, post } from "./api.js";
import { address, fill, h } from "./dom.js";
import { sentence, toneOf } from "./format.js";
import { chips, choice, field, text } from "./forms.js";
import { lookAgain, poll, session } from "./shell.js";
import { notice, toast } from "./widgets.js";

export const ICONS = {
  source: "file",
  group: "mappings",
  object: "table",
  mart: "mart",
  task: "tasks",
  check: "checks",
};

/**
 * Resolves to the declarations that a follow-up can wait for, by kind, and the state of each follow-up that has one.
 */
export async function fetchSurroundings() {
  const kinds = ["source", "mart", "task", "check"];
  // The editor must open even while the warehouse is away.
  const status = session.problems.length ? null : get("/status", { files: false }).catch(() => null);
  const lists = await Promise.all(kinds.map((kind) => get(`/project/${kind}s`)));
  const declared = lists.flatMap((items, index) => items.map((item) => ({ ...item, kind: kinds[index] })));
  const { followups = [], sources = [], isDeployed = true } = (await status) ?? {};
  // The pulse changes when work ends, but not always when it starts.
  if (!session.outage && (!isDeployed || followups.some(({ state }) => state === "ready"))) lookAgain();
  const completed = [
    ...sources.filter((source) => source.deliveries),
    ...followups.filter((followup) => followup.lastRun && (followup.kind === "check" || followup.outcome !== "failed")),
  ];
  return {
    declared,
    states: new Map(followups.map((followup) => [followup.name, followup])),
    completed: new Set(completed.map((done) => done.name)),
  };
}

/** Returns one word for a follow-up: what holds it up, or else how it last went. */
export function standing(followup) {
  return followup?.state === "current" ? (followup.outcome ?? "not run") : (followup?.state ?? "not run");
}

/** Says what holds up a group or a follow-up, after its name; or nothing if it is not held up. */
export function holdUp({ state, waitsFor = [], detail } = {}) {
  const [names, verb] = [waitsFor.join(", "), waitsFor.length > 1 ? "have" : "has"];
  const blocked = `cannot run while ${names} ${verb} failed or stopped`;
  return {
    idle: `has nothing to set it off${detail ? `: ${detail}` : ""}`,
    running: "is running now",
    ready: "is about to run",
    waiting: names ? `waits until ${names} ${verb} completed` : "is about to load",
    blocked: names ? blocked : "cannot run while its source has stopped",
    paused: "is paused, and the pending plan says why",
    failed: names ? blocked : `has failed${detail ? `: ${detail}` : ""}`,
    current: names && `runs next when ${names} ${verb} completed again`,
  }[state];
}

/** Fills an element with what a follow-up is doing or waits for, and hides it if there is nothing to say. */
export function showHoldUp(element, followup) {
  const text = holdUp(followup);
  const plan =
    followup?.state === "paused" && h("a", { href: address("/settings", { tab: "plan" }) }, "Review the plan");
  const tone = toneOf(followup?.state) === "good" ? "busy" : toneOf(followup?.state);
  element.hidden = !text;
  return fill(element, text && notice(tone, sentence(`it ${text}`), " ", plan));
}

export function timingFields(draft, declared, onchange) {
  const names = declared.map((item) => item.name).filter((name) => name !== draft.name);
  return [
    field("Dependencies", chips(draft, "dependencies", names, onchange), {
      size: "half",
      hint: "It waits until these have completed. With none, and no schedule, it follows every load.",
    }),
    field(
      "Wait for",
      choice(draft, "waitFor", [
        ["all", "All of them"],
        ["any", "Any of them"],
      ]),
    ),
    field("Sort order", text(draft, "sortOrder", { type: "number", placeholder: "0" }), {
      hint: "Only breaks ties: lowest first.",
    }),
    field("Schedule", text(draft, "schedule", { class: "mono", placeholder: "None" }), {
      hint: "Cron, such as 0 6 * * 1-5.",
    }),
    field("Time zone", text(draft, "timeZone", { placeholder: "UTC", choices: Intl.supportedValuesOf("timeZone") })),
    field("Timeout", text(draft, "timeout", { placeholder: "30m" })),
  ];
}

/** Asks for another run of a group, a source or a follow-up, and says what becomes of that. */
export async function rerun(name) {
  await post(`/rerun/${encodeURIComponent(name)}`);
  const { groups, followups } = await get("/status", { files: false });
  const concerned = [
    ...groups.filter((group) => group.source === name || group.name === name),
    ...followups.filter((followup) => followup.name === name),
  ];
  const held = concerned.find(
    ({ state, waitsFor }) =>
      ["paused", "blocked", "failed"].includes(state) || (state === "waiting" && waitsFor.length),
  );
  if (held) toast(`${held.name} ${holdUp(held)}.`, "warn");
  else if (concerned.every(({ state }) => state === "current") && concerned.length) toast(`${name} has run again.`);
  else toast(`${name} will run again.`);
  await poll();
}
