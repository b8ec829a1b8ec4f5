// Draws the page /marts: dimensions, facts and snapshots, with the stars that they make.

import { columnsCard, dimensionsCard } from "./marts/columns.js";
import { showStarDraft } from "./marts/drafting.js";
import { KINDS, moreCard, properties } from "./marts/properties.js";
import { starDiagram } from "./marts/star.js";
import { get, post } from "./shared/api.js";
import { address, fill, h, icon, parameter, remember } from "./shared/dom.js";
import { fetchItems } from "./shared/draft.js";
import { rerun, standing } from "./shared/followups.js";
import { ago, badge, sentence } from "./shared/format.js";
import { onEdit } from "./shared/forms.js";
import { live } from "./shared/live.js";
import { problemText } from "./shared/saving.js";
import { lookAgain, session, start, stopped } from "./shared/shell.js";
import { button, card, emptyCard, heading, later, notice } from "./shared/widgets.js";
import { Workbench } from "./shared/workbench.js";

start(async (main) => {
  const [stars, state, view] = [h("div.stack"), h("div"), {}];
  /** These names are offered in the forms. The attributes are those that the mart in hand can reach. */
  const known = { objects: [], attributes: [] };
  const fetchObjects = async () => (known.objects = (await fetchItems("models")).map((object) => object.name));
  const workbench = new Workbench(main, {
    kind: "marts",
    noun: "mart",
    overviewTitle: "All stars",
    overviewIcon: "mart",
    blank: () => ({ name: "", kind: "dimension" }),
    describe: ({ values }) => ({ section: KINDS[values.kind]?.section ?? "Other" }),
    overview: () => [
      heading(
        "Marts",
        "Dimensions and facts, which follow each load by themselves.",
        workbench.items.length > 0 && draftButton(),
      ),
      later(stars, () => allStars(workbench, known, view, draftButton)),
    ],
    tools: () =>
      workbench.item && [
        h(
          "a.button",
          { href: address("/", { tab: "rows", of: `mart ${workbench.item.name}` }) },
          icon("table"),
          "Rows",
        ),
        button("Refresh", () => workbench.ifSaved("refresh", ({ name }) => rerun(name)), {
          icon: "rerun",
          kind: "edits",
        }),
      ],
    editor() {
      const lists = { attributes: h("datalist"), times: h("datalist"), parents: h("datalist") };
      Object.entries(lists).forEach(([name, list]) => (list.id = `mart-${name}`));
      const result = live(h("div"), () => outcome(workbench, known, lists));
      const form = h(
        "div.stack",
        properties(workbench, known),
        columnsCard(workbench, known),
        KINDS[workbench.draft.kind]?.isFact && dimensionsCard(workbench),
      );
      result.update(0);
      return [
        workbench.item && later(state, () => stateOf(workbench.item.name)),
        onEdit(form, () => result.update()),
        card(
          "What it comes to",
          h("small", "Technical columns are set in ", h("a", { href: "/settings?tab=marts" }, "Settings")),
          result,
        ),
        moreCard(workbench),
        Object.values(lists),
      ];
    },
  });
  const draftStar = (name) =>
    showStarDraft(known.objects, name, (fact) => workbench.open(workbench.items.find((item) => item.name === fact)));
  const draftButton = () =>
    known.objects.length > 0 && button("Draft a star", () => draftStar(), { icon: "spark", kind: "primary edits" });
  await workbench.start(fetchObjects());
  if (session.mayEdit && known.objects.includes(parameter("star"))) draftStar(parameter("star"));
  remember({ star: null });
  return async () => {
    await fetchObjects();
    await workbench.refresh();
    if (workbench.item) later(state, () => stateOf(workbench.item.name));
  };
});

async function allStars(workbench, known, view, draftButton) {
  if (session.problems.length) return stopped();
  if (!workbench.items.length) {
    const text = "A fact has what is measured, and its dimensions say who, what and when. ";
    const next = draftButton() || h("a.button", { href: "/sources" }, "Start with a source");
    return emptyCard("mart", "There are no marts yet", [text, "DWA drafts both from an object."], next);
  }
  const marts = await get("/marts");
  const shown = JSON.stringify(marts);
  if (view.shown !== shown) Object.assign(view, { shown, zoom: null });
  const open = (name) => name && workbench.open(workbench.items.find((item) => item.name === name));
  return h(
    "div.card",
    await starDiagram(marts, { size: "tall", view: Object.assign(view, { selected: null }), onselect: open }),
  );
}

/** Resolves the mart in hand, draws it among its neighbours, and offers the names that it can use. */
async function outcome({ draft, item }, known, lists) {
  if (!draft) return null;
  if (session.problems.length) return h("p.padded.muted", "This comes back once the project is mended.");
  if (!draft.from && !draft.sql && draft.kind !== "date") return h("p.padded.muted", "Say what it is built on.");
  const { marts, problems, attributes, parents } = await post("/marts/draft", { values: draft, name: item?.name });
  known.attributes = attributes;
  const options = (names) => names.map((value) => h("option", { value }));
  const times = attributes.flatMap((attribute) => (attribute.hasDay ? attribute.name : []));
  fill(lists.attributes, options(attributes.map((attribute) => attribute.name)));
  fill(lists.times, options(times));
  fill(lists.parents, options([...parents, ...times]));
  if (problems.length)
    return h(
      "div.stack.padded.snug",
      problems.map((problem) => notice("warn", problemText(problem))),
    );
  return marts.length
    ? starDiagram(marts, { central: marts[0].name })
    : h("p.padded.muted", "It needs a mart that is not valid with this change.");
}

async function stateOf(name) {
  // The editor must open even while the warehouse is away.
  const status = session.problems.length ? null : await get("/status", { files: false }).catch(() => null);
  const followup = status?.followups.find((candidate) => candidate.name === name);
  if (!followup) return null;
  if (["ready", "running", "waiting"].includes(followup.state)) lookAgain();
  const reason =
    status.problems.find((problem) => problem.subject.split(", ").includes(`mart ${name}`))?.reason ?? followup.detail;
  return h(
    "p.row.wrap",
    badge(standing(followup)),
    followup.lastRun && h("span.muted", "Refreshed ", ago(followup.lastRun), "."),
    followup.waitsFor.length > 0 && h("span.muted", `It waits for ${followup.waitsFor.join(", ")}.`),
    followup.state !== "current" && reason && h("span", sentence(reason)),
  );
}
