// Shows what differs between the project and the warehouse, and deploys it.

import { highlighted } from "../models/sql.js";
import { get, post } from "../shared/api.js";
import { confirm, dialog } from "../shared/dialogs.js";
import { h } from "../shared/dom.js";
import { badge, counted, number, sentence } from "../shared/format.js";
import { saving } from "../shared/saving.js";
import { lookAgain, poll, session, stopped } from "../shared/shell.js";
import { button, emptyCard, notice, searchableTable } from "../shared/widgets.js";
import { dataButton } from "./data.js";

/** `requested` is the plan that Deploy was last pressed on. */
const view = {};
const refusal = h("div", { hidden: true });

export async function planTab() {
  if (session.problems.length) return stopped();
  const [{ changes, revision }, { problems }] = await Promise.all([get("/plan"), get("/status", { files: false })]);
  const failure = problems.find(({ kind, subject }) => kind === "failed" && subject === "queues");
  const shown = JSON.stringify([revision, changes]);
  if (failure || view.requested !== shown) view.requested = null;
  if (!changes.length) {
    return emptyCard(
      "done",
      "The warehouse matches the project",
      "Additions, renames and wider types deploy by themselves. A change that would rewrite or drop loaded values waits here for you.",
    );
  }
  const rewrites = changes.filter(({ kind }) => kind === "rebuild" || kind === "removal");
  const losses = changes.filter(({ kind }) => kind === "discard");
  const deploy = async () => {
    const text = `${counted(rewrites.length, "change")} will rewrite or drop loaded values. The tables are built again from Published, with approvals and retractions kept.`;
    if (rewrites.length && !(await confirm("Rebuild and deploy?", text, "Rebuild"))) return;
    const query = new URLSearchParams({ rebuild: rewrites.length > 0, revision });
    for (const { name, detail } of losses) {
      const subject = name.slice(name.indexOf(" ") + 1);
      if (!(await confirm(`Give up the only copy in ${name}?`, sentence(detail), `Discard ${subject}`))) return;
      query.append("discard", subject);
    }
    const request = async () => {
      await post(`/deploy?${query}`);
      view.requested = rewrites.length || losses.length ? shown : null;
    };
    await saving(refusal, request);
    lookAgain();
    await poll();
  };
  const showSql = ({ name, sql }) =>
    dialog(
      `SQL for ${name}`,
      h("pre.sql", { tabindex: 0 }, highlighted(sql.map((statement) => `${statement.trim()};`).join("\n\n"))),
      { size: "wide" },
    );
  const errors = changes.filter(({ kind }) => kind === "error");
  const summary =
    [
      rewrites.length &&
        `${counted(rewrites.length, "change")} would rewrite or drop loaded values. The groups concerned are paused until you deploy.`,
      losses.length && "Some of those values have no other copy.",
      errors.length && `${counted(errors.length, "change")} cannot be deployed until the project is mended.`,
    ]
      .filter(Boolean)
      .join(" ") || "These keep all that is loaded.";
  return [
    refusal,
    failure && notice("bad", h("strong", "The last deploy failed. "), sentence(failure.reason)),
    view.requested && notice("busy", "The deploy is under way. Its outcome shows here."),
    notice(
      rewrites.length || errors.length ? "warn" : "busy",
      h(
        "div.row.wrap.trouble",
        h("span.grow", summary),
        dataButton(),
        button("Deploy", deploy, { icon: "play", kind: "primary edits" }),
      ),
    ),
    searchableTable(
      "Changes",
      [
        ["What", (change) => change.name],
        ["Change", (change) => badge(change.kind)],
        ["Why", (change) => sentence(change.detail)],
        ["Rows to read", (change) => number(change.rows), "number"],
        [
          "",
          (change) => change.sql.length > 0 && button("SQL", () => showSql(change), { icon: "code", kind: "small" }),
          "tight",
        ],
      ],
      changes,
      view,
    ),
  ];
}
