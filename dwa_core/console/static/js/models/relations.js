// Edits an object's relations, with a diagram of its neighbours.

import { address, edited, fill, h, icon } from "../shared/dom.js";
import { asRead, assign, choice, entriesOf, text } from "../shared/forms.js";
import { session } from "../shared/shell.js";
import { button, card, later, removeButton, table } from "../shared/widgets.js";
import { erd, neighbours } from "./erd.js";

const ROLES = [
  ["child", "is its child"],
  ["parent", "is its parent"],
  ["many", "many-to-many"],
];

/** Returns the tab. A new relation is in the draft at once, so a half-filled one is refused and not dropped. */
export function relationsTab(workbench, objects) {
  const { draft } = workbench;
  const [list, diagram] = [h("fieldset", { disabled: !session.mayEdit, onchange: drawDiagram }), h("div")];
  let drawn;
  const names = () => objects().flatMap((object) => object.name || []);
  const change = (relations) => {
    assign(draft, "relations", relations);
    draw();
    edited(list);
  };
  const add = () => {
    change([...entriesOf(draft.relations), {}]);
    list.querySelector("tbody tr:last-child input").focus();
  };
  const link = (name, content = name, more = {}) =>
    h("a", { href: address("/models", { name, tab: "relations" }), ...more }, content);
  const other = (relation) =>
    h(
      "div.row",
      text(relation, "to", { "aria-label": "To object", placeholder: "Search objects", choices: names().sort() }),
      names().includes(relation.to) && link(relation.to, icon("right"), { "aria-label": `Open ${relation.to}` }),
    );
  const input = (key, label, placeholder) => (relation) => text(relation, key, { "aria-label": label, placeholder });
  function draw() {
    const declared = entriesOf(draft.relations);
    const others = objects().filter(
      (object) => object !== draft && entriesOf(object.relations).some(({ to }) => to === draft.name),
    );
    const remover = (relation) =>
      removeButton(`Remove the relation to ${relation.to ?? "nothing"}`, () =>
        change(declared.filter((candidate) => candidate !== relation)),
      );
    fill(
      list,
      declared.length > 0 &&
        table(
          [
            ["To", other],
            ["This object", (relation) => choice(relation, "relationRole", ROLES, undefined, "Kind of relation")],
            ["Description", input("description", "Relation description", "belongs to"), "wide-cell"],
            ["Role name", input("name", "Role name", "Such as Approver")],
            ["", remover, "tight"],
          ],
          declared,
          "editable",
        ),
      !declared.length && h("p.padded.muted", "It declares no relation yet."),
      others.length > 0 &&
        h(
          "p.padded.row.wrap",
          h("span.muted", "Declared on other objects:"),
          others.map((object) => link(object.name)),
        ),
    );
    drawDiagram();
  }
  function drawDiagram() {
    // Leaving a box for the diagram counts as a change, and a diagram that is drawn anew would miss the click.
    if (drawn === asRead(draft.relations ?? [])) return;
    drawn = asRead(draft.relations ?? []);
    const near = neighbours(objects(), draft.name);
    later(diagram, () => erd(near, draft.name, { hasAttributes: false, size: near.length > 4 ? null : "short" }));
  }
  draw();
  return [
    h("div.card", list, h("footer.edits", button("Add relation", add, { icon: "plus" }))),
    card("Relation diagram", h("small", "Select an object to light up its relations"), diagram),
  ];
}
