// Edits an object's attributes. Their order is that of the columns, and ranks the parts of the business key.

import { edited, fill, h } from "../shared/dom.js";
import { counted, matches } from "../shared/format.js";
import { assign, entriesOf, isTrue, text } from "../shared/forms.js";
import { session } from "../shared/shell.js";
import { button, card, removeButton, search, select, table, toggle } from "../shared/widgets.js";

const TYPES = ["Varchar", "Integer", "Decimal", "Boolean", "Time", "Date", "Timestamp"];
const OTHER = "Other…";

export function attributesTab(workbench) {
  const attributes = (workbench.draft.attributes = entriesOf(workbench.draft.attributes));
  const [body, total, view] = [
    h("fieldset", { disabled: !session.mayEdit }),
    h("small"),
    { query: "", keysOnly: false },
  ];
  const changed = () => {
    draw();
    workbench.showDirty();
  };
  const move = (attribute, position) => {
    attributes.splice(attributes.indexOf(attribute), 1);
    attributes.splice(Math.max(0, position), 0, attribute);
    changed();
  };
  const add = () => {
    attributes.push({ name: "" });
    changed();
    body.querySelector("tbody tr:last-child input").focus();
  };
  const remove = (attribute) => {
    attributes.splice(attributes.indexOf(attribute), 1);
    changed();
  };
  function draw() {
    const keys = attributes.filter((attribute) => isTrue(attribute.businessKey));
    const isShown = (attribute) =>
      !attribute.name ||
      (matches(view.query, attribute.name, attribute.description) && (!view.keysOnly || keys.includes(attribute)));
    const shown = attributes.filter(isShown);
    fill(total, `${counted(attributes.length, "attribute")}, ${keys.length} in the business key`);
    fill(
      body,
      table(
        [
          [
            "",
            (attribute) => handle(attribute, (step) => move(attribute, attributes.indexOf(attribute) + step)),
            "tight",
          ],
          [
            "Attribute",
            (attribute) => text(attribute, "name", { "aria-label": "Attribute name", placeholder: "Name" }),
          ],
          [
            "Description",
            (attribute) =>
              text(attribute, "description", {
                "aria-label": "Attribute description",
                placeholder: "Becomes the column's comment",
              }),
            "wide-cell",
          ],
          ["Data type", typeControl, "type-cell"],
          [
            "Key",
            (attribute) => keyControl(attribute, attributes.indexOf(attribute), keys.indexOf(attribute) + 1, changed),
            "key-cell",
          ],
          [
            "",
            (attribute) => removeButton(`Remove ${attribute.name || "attribute"}`, () => remove(attribute)),
            "tight",
          ],
        ],
        shown,
        "editable",
      ),
      !shown.length && h("p.padded.muted", "No attribute matches."),
    );
    makeSortable([...body.querySelectorAll("tbody tr")], (from, to) =>
      move(shown[from], attributes.indexOf(shown[to])),
    );
  }
  const narrow = (key) => (value) => {
    view[key] = value;
    draw();
  };
  draw();
  return card(
    total,
    [toggle("Business keys only", false, narrow("keysOnly")), search("Search attributes", narrow("query"))],
    body,
    h("footer.edits", button("Add attribute", add, { icon: "plus" })),
  );
}

function handle(attribute, move) {
  const onkeydown = (event) => {
    const step = { ArrowUp: -1, ArrowDown: 1 }[event.key];
    if (!step) return;
    event.preventDefault();
    move(step);
  };
  const hint = "Drag to reorder, or use the arrow keys";
  return button(`Move ${attribute.name}`, () => {}, {
    icon: "grip",
    kind: "quiet square handle edits",
    title: hint,
    onkeydown,
  });
}

/** Lets rows be dragged into another order, by pointer events, which work by touch too. */
function makeSortable(rows, move) {
  const rowAt = ({ clientY }) =>
    Math.max(
      0,
      rows.findLastIndex((row) => row.getBoundingClientRect().top <= clientY),
    );
  const mark = (position) => rows.forEach((row, index) => row.classList.toggle("drop-here", index === position));
  rows.forEach((row, from) => {
    const grip = row.querySelector(".handle");
    grip.onpointerdown = ({ pointerId }) => grip.setPointerCapture(pointerId);
    grip.onpointermove = (event) => grip.hasPointerCapture(event.pointerId) && mark(rowAt(event));
    grip.onpointerup = (event) => {
      mark(null);
      if (grip.hasPointerCapture(event.pointerId) && rowAt(event) !== from) move(from, rowAt(event));
    };
  });
}

export function typeControl(attribute) {
  const element = h("div.row");
  const draw = (isOther) => {
    const standard =
      !isOther && TYPES.find((type) => type.toLowerCase() === String(attribute.dataType ?? "Varchar").toLowerCase());
    const choose = (type) => {
      assign(attribute, "dataType", type === OTHER ? "" : type, "Varchar");
      draw(type === OTHER)
        .querySelector("input")
        ?.focus();
      edited(element);
    };
    return fill(
      element,
      select("Data type", [...TYPES, OTHER], standard || OTHER, choose),
      !standard &&
        text(attribute, "dataType", { "aria-label": "Custom type", class: "mono", placeholder: "Decimal(12,2)" }),
    );
  };
  return draw(false);
}

function keyControl(attribute, position, rank, changed) {
  const onchange = ({ target }) => {
    assign(attribute, "businessKey", target.checked);
    changed();
  };
  return h(
    "label.row",
    h("input", {
      type: "checkbox",
      "aria-label": "Business key",
      "data-key": `key ${position}`,
      checked: rank > 0,
      onchange,
    }),
    rank > 0 && h("span.badge.warn", { title: `Part ${rank} of the business key` }, rank),
  );
}
