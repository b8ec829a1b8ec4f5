// Draws the page /mappings: which field of a source goes to which attribute of the model.

import { GroupDraft, storedDrafts } from "./mappings/draft.js";
import { FormFrame } from "./mappings/form.js";
import { editGroup, newGroup } from "./mappings/group.js";
import { lookupsTab } from "./mappings/lookups.js";
import { Mapper } from "./mappings/mapper.js";
import { previewTab } from "./mappings/preview.js";
import { propertiesTab } from "./mappings/properties.js";
import { above, consequences } from "./shared/consequences.js";
import { confirm, mayDiscard } from "./shared/dialogs.js";
import { fill, h, parameter, remember, topDialog } from "./shared/dom.js";
import { fetchItems } from "./shared/draft.js";
import { counted } from "./shared/format.js";
import { field } from "./shared/forms.js";
import { lookAgain, poll, start } from "./shared/shell.js";
import { sidebar } from "./shared/sidebar.js";
import { button, empty, emptyCard, later, notice, select, tabs, toast } from "./shared/widgets.js";

const [side, choices, orphans, body] = [sidebar("Sources"), h("div.lookup"), h("div", { hidden: true }), h("div")];
const pause = consequences(({ name }) => name === `group ${draft?.item?.name}`);
const systemOf = (source) => source.values.system ?? "default";
const surroundings = () => [...sources, ...objects].map((item) => item.revision).join();
let sources, objects, groups, source, draft, mapper, frame, panels, shownSurroundings;

start(async (main) => {
  await fetchAll();
  if (sources.length) fill(main, h("div.split", side, above(pause, h("section.stack", choices, orphans, body))));
  else
    fill(
      main,
      empty(
        "file",
        "There are no sources to map yet",
        "A source says which files to read, and which fields they have.",
        h("a.button", { href: "/sources" }, "Go to Sources"),
      ),
    );
  const named = allGroups().find(({ values }) => values.name === parameter("group"));
  const wanted = sources.find(({ name }) => name === (named?.values.source ?? parameter("source")));
  if (sources.length)
    open(
      wanted ?? sources.find((candidate) => systemOf(candidate) === parameter("system")) ?? sources[0],
      named,
      parameter("model"),
    );
  // A draft outlives a visit to another page of the console, but not its tab.
  let isStaying = false;
  addEventListener("click", ({ target }) => (isStaying = Boolean(target.closest("a[href]"))), true);
  addEventListener("beforeunload", (event) => {
    if (frame?.form.isDirty || (storedDrafts().length && !isStaying)) event.preventDefault();
  });
  return refresh;
});

async function fetchAll() {
  [sources, objects, groups] = await Promise.all(["sources", "models", "mappings"].map(fetchItems));
}

/** Takes up what others have saved, but never over a draft or a form, nor behind a dialog. */
async function refresh() {
  await draft?.settled();
  const seen = draft?.values;
  await fetchAll();
  if (!source) return sources.length && location.reload();
  pause.refresh();
  if (parameter("tab") === "preview") panels?.refresh();
  drawSidebar();
  const newest = groups.find(({ name, values }) => (draft ? name === draft.item?.name : values.source === source.name));
  const isStale = !draft?.isDirty && newest?.revision !== draft?.item.revision;
  const sameSource = sources.find(({ name }) => name === source.name);
  if ((isStale || !sameSource) && !frame?.form.isDirty) {
    if (topDialog() || seen !== draft?.values) return lookAgain();
    const same = allGroups().find(
      ({ values }) => draft && [values.name, values.renamedFrom].includes(draft.values.name),
    );
    const itsSource = sources.find(({ name }) => name === same?.values.source);
    return open(itsSource ?? sameSource ?? sources[0] ?? source, itsSource && same, parameter("model"));
  }
  if (shownSurroundings === surroundings()) return null;
  // The group itself stays in hand, with its status and what is being typed.
  if (draft && !mapper) return open(sameSource ?? source, draft, parameter("model"));
  shownSurroundings = surroundings();
  drawChoices();
  if (mapper) mapper.objects = objects.map((object) => object.values);
  return draft?.redescribe();
}

/** Returns the saved groups, and the drafts in place of those that they change. */
function allGroups() {
  const drafts = storedDrafts();
  const saved = groups.filter(({ name }) => !drafts.some(({ item }) => item?.name === name));
  return [...saved.map((item) => ({ item, values: item.values })), ...drafts];
}

async function mayLeave() {
  return !frame?.form.isDirty || mayDiscard(draft.values.name);
}

/** Opens another source or group. If the user would rather stay, the choices go back to what is open. */
async function switchTo(chosenSource, group) {
  return (await mayLeave()) ? open(chosenSource, group) : drawChoices();
}

function open(chosenSource, group, model) {
  [source, shownSurroundings] = [chosenSource, surroundings()];
  group ??= allGroups().find(({ values }) => values.source === source.name);
  const view = group && group.values.name === draft?.values.name ? mapper?.view : null;
  const ifOpen = (action) => () => draft === opened && action();
  const opened = (draft =
    group &&
    new GroupDraft(group, {
      changed: ifOpen(redraw),
      status: () => (draft === opened ? mapper?.drawStatus() : opened.status.error && toast(opened.status.text, "bad")),
      saved: ({ item }) => {
        groups = [...groups.filter(({ name }) => name !== item.name && name !== item.values.renamedFrom), item];
        if (draft === opened) drawChoices();
        if (draft === opened && parameter("tab")) panels?.refresh();
        poll().then(() => pause.show());
      },
    }));
  [mapper, frame, panels, orphans.hidden] = [null, null, null, true];
  if (!view) pause.clear();
  if (draft?.item) pause.show();
  if (draft) draft.objects = objects.some(({ name }) => name === model) ? [model] : [];
  drawSidebar();
  drawChoices();
  if (!draft) {
    return later(body, () =>
      emptyCard(
        "mappings",
        `Nothing loads ${source.name} yet`,
        "A mapping group is one unit of work: it loads one source into one or more objects, in one transaction.",
        button("Create a mapping group", createGroup, { icon: "plus", kind: "primary edits" }),
      ),
    );
  }
  return later(body, async () => {
    await opened.describe();
    if (draft !== opened) return null;
    const models = objects.map((object) => object.values);
    mapper = new Mapper(opened, source, models, {
      discard: async () => (await mayLeave()) && discard(opened),
      keepBoth: () => keepBoth(opened),
    });
    Object.assign(mapper.view, view);
    frame = new FormFrame(opened, mapper, ifOpen(redraw));
    panels = tabs({
      mapper: ["Object mapper", () => mapper.draw()],
      properties: ["Mapping properties", () => propertiesTab(frame, mapper)],
      lookups: ["Lookups", () => lookupsTab(frame, sources)],
      preview: ["Preview", () => previewTab(opened)],
    });
    drawOrphans();
    return panels;
  });
}

function redraw() {
  drawOrphans();
  if (parameter("tab")) panels?.refresh();
  else mapper?.drawView();
}

function drawSidebar() {
  const counts = Map.groupBy(groups, ({ values }) => values.source);
  side.show(
    sources.map((entry) => ({
      name: entry.name,
      section: systemOf(entry),
      isCurrent: entry.name === source.name,
      choose: () => switchTo(entry),
      mark: h("small", counts.has(entry.name) ? counted(counts.get(entry.name).length, "group") : "unmapped"),
    })),
  );
}

function drawChoices() {
  const [system, model] = [systemOf(source), draft?.objects[0]];
  const ofSource = allGroups().filter(({ values }) => values.source === source.name);
  const chooseModel = async (name) => {
    draft.objects = name ? [name] : [];
    remember({ model: name });
    await draft.redescribe();
  };
  remember({ system, source: source.name, group: draft?.values.name, model });
  fill(
    choices,
    field(
      "System",
      select("System", [...new Set(sources.map(systemOf))].sort(), system, (name) =>
        switchTo(sources.find((candidate) => systemOf(candidate) === name)),
      ),
    ),
    field(
      "Source",
      select(
        "Source",
        sources.filter((candidate) => systemOf(candidate) === system).map(({ name }) => name),
        source.name,
        (name) => switchTo(sources.find((candidate) => candidate.name === name)),
      ),
    ),
    draft && [
      field(
        "Mapping group",
        select("Mapping group", ofSource.map(({ values }) => values.name).sort(), draft.values.name, (name) =>
          switchTo(
            source,
            allGroups().find(({ values }) => values.name === name),
          ),
        ),
      ),
      field("Model", select("Model", [["", "Those it maps"], ...objects.map(({ name }) => name)], model, chooseModel)),
      button("Edit group", changeGroup, { icon: "edit", kind: "edits", title: draft.values.description }),
      button("New group", createGroup, { icon: "plus", kind: "edits" }),
    ],
  );
}

function drawOrphans() {
  const found = draft.mapper?.orphans ?? [];
  orphans.hidden = !found.length;
  fill(
    orphans,
    notice(
      "warn",
      h(
        "div.row",
        h(
          "strong",
          `${counted(found.length, "orphaned mapping")}: what ${found.length === 1 ? "it names" : "they name"} was renamed or removed.`,
        ),
      ),
      found.map(({ position, label, reason }) =>
        h(
          "div.row",
          h("span.grow", h("code", label), h("span.muted", ` · ${reason}`)),
          button("Remove", () => draft.removeOrphan(position, label), {
            kind: "small edits",
            "aria-label": `Remove ${label}`,
          }),
        ),
      ),
    ),
  );
}

const takenNames = () => allGroups().map(({ values }) => values.name);

async function createGroup() {
  if (!(await mayLeave())) return;
  const values = await newGroup(source.name, takenNames());
  if (!values) return;
  const group = { item: null, values };
  new GroupDraft(group).store();
  open(source, group, parameter("model"));
}

async function changeGroup() {
  const group = draft;
  const taken = takenNames().filter((name) => name !== group.values.name);
  if ((await editGroup(group, taken)) !== "deleted") return drawChoices();
  toast(`Deleted ${group.values.name}.`);
  return discard(group);
}

async function keepBoth(group) {
  const theirs = await group.fetchTheirs();
  const warning = theirs
    ? group.clashesWith(theirs) && ["You both changed the same value. Yours would replace theirs.", "Keep mine"]
    : ["They have deleted the group. Yours would be saved as a new one.", "Save it again"];
  if (warning && !(await confirm("Keep your version?", ...warning))) return;
  if (theirs) group.takeUp(theirs);
  else group.item = null;
  await group.redescribe();
  await group.trySaving();
}

async function discard(group) {
  await fetchAll();
  group.forget();
  open(
    source,
    allGroups().find(({ item }) => item && item.name === group.item?.name),
    parameter("model"),
  );
}
