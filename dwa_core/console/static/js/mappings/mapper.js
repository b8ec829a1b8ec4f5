// Draws the object mapper's toolbar and status line, and works out what both of its views show.

import { dialog } from "../shared/dialogs.js";
import { fill, h, parameter, remember } from "../shared/dom.js";
import { saveImage } from "../shared/drawing.js";
import { matches } from "../shared/format.js";
import { entriesOf, isTrue } from "../shared/forms.js";
import { session } from "../shared/shell.js";
import { button, reported, search, segments, select, toggle } from "../shared/widgets.js";
import { diagramView } from "./diagram.js";
import { askForKeys, offerSuggestions } from "./dialogs.js";
import { idOf, mappingOf } from "./edits.js";
import { treeView } from "./tree.js";

const MOST_OTHER_OBJECTS = 30;
const PROVIDED = "About each row";
const HINTS = {
  properties: "Enter or Ctrl-S saves. In SQL, name a field as its copy button gives it.",
  lookups: "Enter or Ctrl-S saves.",
  diagram: "Drag from a field to an attribute to map it. Drag a mapped attribute away to remove its mapping.",
  tree: "Select a field, then the attribute that it goes to.",
};

export class Mapper {
  view = {
    mode: parameter("view") === "tree" ? "tree" : "diagram",
    query: "",
    area: "",
    onlyMapped: false,
    hasLines: true,
  };
  /** This is the field that waits for its attribute. */
  picked = null;
  /** This says, by title, which objects the user has opened or closed. */
  folds = new Map();
  statusLine = h("div.status-line.row", { role: "status" });
  toolbar = h("div.toolbar.row");
  body = h("div.mapper-view");
  element = h("div.card.mapper");

  /** `ways` has the ways out of a draft: `discard`, and `keepBoth` where someone else has changed the group. */
  constructor(draft, source, objects, ways) {
    Object.assign(this, { draft, source, objects, ways });
  }

  draw() {
    this.drawToolbar();
    this.drawView();
    return fill(this.element, this.toolbar, this.statusLine, this.body);
  }

  drawToolbar() {
    const { view } = this;
    const set = (key) => (value) => {
      view[key] = value;
      this.drawView();
    };
    const chooseMode = (mode) => {
      remember({ view: mode === "tree" ? mode : null });
      set("mode")(mode);
      this.drawToolbar();
    };
    const areas = [...new Set(this.objects.flatMap((object) => object.subjectArea ?? []))].sort();
    const exportImage = () => saveImage(this.body.querySelector("svg > g"), this.draft.values.name);
    fill(
      this.toolbar,
      segments({ diagram: "Diagram", tree: "Tree" }, view.mode, chooseMode),
      search("Search", set("query"), view.query),
      select("Subject area", [["", "All subject areas"], ...areas], view.area, set("area")),
      toggle("Only mapped", view.onlyMapped, set("onlyMapped")),
      view.mode === "tree" && toggle("Lines", view.hasLines, set("hasLines")),
      h("span.grow"),
      view.mode === "diagram" && button("Export as an image", exportImage, { icon: "download", kind: "quiet square" }),
      !this.element.closest("dialog") &&
        button("Full screen", () => this.fullScreen(), { icon: "expand", kind: "quiet square" }),
    );
  }

  drawView() {
    fill(this.body, (this.view.mode === "tree" ? treeView : diagramView)(this));
    this.drawStatus();
  }

  drawStatus() {
    const { status, isDirty, item, mapper, lastChange } = this.draft;
    const resting =
      isDirty && item
        ? { tone: "warn", text: "This group has a draft that is not saved." }
        : {
            tone: "neutral",
            text: session.mayEdit ? HINTS[parameter("tab") ?? this.view.mode] : this.draft.values.description,
          };
    const { tone, text } = this.picked
      ? { tone: "busy", text: `Now select the attribute for ${this.picked}.` }
      : status.text
        ? status
        : resting;
    const small = (label, action, icon) => button(label, action, { icon, kind: "small edits" });
    const [isResting, isInConflict] = [tone !== "busy", status.error?.status === 409];
    fill(
      this.statusLine,
      h("span.dot", { class: tone }),
      h("span.grow.toned", { class: tone }, text),
      isResting && mapper.missingKeys.length > 0 && small("Map the key", () => askForKeys(this.draft), "key"),
      isResting &&
        isDirty &&
        mapper.links.length > 0 &&
        !mapper.missingKeys.length &&
        (isInConflict
          ? small("Add my changes to theirs", this.ways.keepBoth)
          : small("Try saving", () => this.draft.trySaving())),
      isResting && isDirty && small(isInConflict ? "Load their version" : "Discard draft", this.ways.discard),
      isResting && lastChange && status.text && small("Undo", () => this.draft.undo(), "undo"),
      mapper.suggestions.length > 0 &&
        small(
          `Suggestions (${mapper.suggestions.length})`,
          () => offerSuggestions(this.draft, (links) => this.link(links)),
          "spark",
        ),
    );
  }

  async fullScreen() {
    const home = this.element.parentElement;
    const { closed } = dialog(`${this.source.name} → ${this.draft.values.name}`, this.element, { size: "full" });
    this.draw();
    await closed;
    home.append(this.element);
    this.draw();
  }

  pick(field) {
    this.picked = session.mayEdit && field !== this.picked ? field : null;
    this.drawView();
  }

  /** Maps a field to an attribute: by default the one that was picked. */
  connect(attribute, field = this.picked) {
    this.picked = null;
    const { object, attribute: name, via } = attribute;
    return (
      field && session.mayEdit && reported(() => this.link([{ object, attribute: name, via, field }], attribute.isKey))
    );
  }

  /** Adds mappings, and asks for a missing key unless the user is mapping its parts already. */
  async link(links, isKey = false) {
    await this.draft.link(links);
    if (!isKey && this.draft.mapper.missingKeys.length) askForKeys(this.draft);
  }

  disconnect(attribute) {
    return session.mayEdit && reported(() => this.draft.unlink(attribute));
  }

  fold({ title, isOpen }) {
    this.folds.set(title, !isOpen);
    this.drawView();
  }

  /** Lists each object once, and once more for each role that a named relation gives it, with its attributes. */
  instances() {
    const { links, suggestions } = this.draft.mapper;
    const [linked, suggested] = [links, suggestions].map((all) => new Map(all.map((link) => [idOf(link), link])));
    const inHand = new Set([...this.draft.objects, ...links.map((link) => link.object)]);
    const roles = this.objects.flatMap(({ name, relations }) =>
      entriesOf(relations).flatMap((relation) => {
        const [child, object] = relation.relationRole === "parent" ? [relation.to, name] : [name, relation.to];
        return relation.name && inHand.has(child) ? [{ object, via: relation.name }] : [];
      }),
    );
    const vias = Map.groupBy([...roles, ...links.filter((link) => link.via)], (link) => link.object);
    return this.objects
      .flatMap((model) =>
        [null, ...new Set(vias.get(model.name)?.map((link) => link.via))].map((via) => {
          const attributes = entriesOf(model.attributes).map(({ name, dataType = "Varchar", businessKey }) => {
            const end = { object: model.name, attribute: name, via };
            return {
              ...end,
              id: idOf(end),
              dataType,
              isKey: isTrue(businessKey),
              link: linked.get(idOf(end)),
              suggestion: suggested.get(idOf(end)),
            };
          });
          const mapped = attributes.filter((link) => link.link).length;
          const isChosen = !via && this.draft.objects.includes(model.name);
          const rank = isChosen ? 0 : mapped ? 1 : via ? 2 : 3;
          const first = mapped && links.findIndex((link) => link.object === model.name);
          return {
            title: via ? `${model.name} as ${via}` : model.name,
            area: model.subjectArea,
            attributes,
            total: attributes.length,
            mapped,
            rank,
            first,
          };
        }),
      )
      .sort((a, b) => a.rank - b.rank || a.first - b.first);
  }

  /** Returns what passes the toolbar's filters. A match keeps the other end of its mappings in sight. */
  visible() {
    const [{ query, area, onlyMapped }, { fields, links }] = [this.view, this.draft.mapper];
    const found = this.instances()
      .filter((target) => !area || target.area === area)
      .map((target) => ({
        ...target,
        isOpen: this.folds.get(target.title) ?? (target.rank < 2 || Boolean(query)),
        attributes: target.attributes.filter(
          ({ attribute, link }) => (link || !onlyMapped) && matches(query, target.title, attribute, link?.field),
        ),
      }))
      .filter((target) => target.attributes.length);
    const targets = found.filter((target, index) => target.rank < 3 || index < MOST_OTHER_OBJECTS);
    const wired = new Set(targets.flatMap((target) => target.attributes.map(({ link }) => link?.field)));
    const mapped = new Set(links.map((link) => link.field));
    const matching = fields.filter(({ key }) => wired.has(key) || matches(query, key));
    // A search for an attribute alone still leaves fields to map to it.
    const shown = (matching.length ? matching : fields).filter(({ key }) => !onlyMapped || mapped.has(key));
    const byPath = [
      ...Map.groupBy(
        shown.map((field) => ({ ...field, isMapped: mapped.has(field.key) })),
        (field) => (field.isProvided ? PROVIDED : field.path),
      ),
    ];
    const levels = byPath.sort(([a], [b]) => (a === PROVIDED) - (b === PROVIDED) || a.localeCompare(b));
    return { levels, targets, leftOut: found.length - targets.length };
  }

  /** Says what a mapping does besides copying, in a word or two. */
  noteOn(attribute) {
    const mapping = (attribute.link && mappingOf(this.draft.values, attribute)) || {};
    return [
      "value" in mapping && `= ${mapping.value}`,
      mapping.optionalCalculation && "calculated",
      mapping.filter && "filter",
      mapping.sortOrder && "sort",
      mapping.unchangedWhen && "may keep",
      isTrue(mapping.useFieldNameAsValue) && "name",
      attribute.dataType,
    ]
      .filter(Boolean)
      .join(" · ");
  }
}
