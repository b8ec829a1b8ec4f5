// Drafts a fact on one object, with a dimension for each of its parents and dates.

import { get, post } from "../shared/api.js";
import { dialog } from "../shared/dialogs.js";
import { h } from "../shared/dom.js";
import { field, text } from "../shared/forms.js";
import { saving } from "../shared/saving.js";
import { poll } from "../shared/shell.js";
import { button, later, select, toast } from "../shared/widgets.js";

/** Opens the dialog. `show` is given the fact's name once it is saved. */
export function showStarDraft(objects, first, show) {
  const [body, refusal] = [h("div.stack"), h("div", { hidden: true })];
  let star;
  const choose = (from) => {
    star = null;
    later(body, async () => {
      const options = await get("/marts/dimensions", { name: from });
      if (picker.value !== from) return null;
      // Several options may share a dimension that is new.
      const added = new Map(options.flatMap(({ dimension }) => (dimension ? [[dimension.name, dimension]] : [])));
      star = { fact: { name: `Fact${from}`, kind: "fact", from }, options, added, chosen: new Set(options) };
      return choices(star);
    });
  };
  const create = async () => {
    const dimensions = star.options.filter((option) => star.chosen.has(option)).map((option) => option.use);
    const added = [...star.added.values()].filter(({ name }) => dimensions.some((use) => use.dimension === name));
    const marts = [...added, { ...star.fact, ...(dimensions.length && { dimensions }) }];
    await post("/project", { items: marts.map((values) => ({ kind: "marts", values })) });
    close();
    toast(`Saved ${marts.map((mart) => mart.name).join(", ")}.`);
    await poll();
    await show(star.fact.name.trim());
  };
  const picker = select("A row for each", objects, first ?? objects[0], choose);
  const { close } = dialog("Draft a star", [refusal, field("A row for each", picker), body], {
    actions: (leave) => [
      button("Cancel", leave),
      button("Save and build", () => star && saving(refusal, create), { kind: "primary saves" }),
    ],
  });
  choose(picker.value);
}

function choices({ fact, options, added, chosen }) {
  const line = (option) => {
    const onchange = ({ target }) => (target.checked ? chosen.add(option) : chosen.delete(option));
    return h(
      "label.row",
      h("input", { type: "checkbox", checked: true, onchange }),
      h("span.grow", option.label),
      h("span.muted", option.use.dimension),
      option.dimension && h("span.badge.busy", "new"),
    );
  };
  const calendar = [...added.values()].find((mart) => mart.kind === "date");
  return [
    field("Name of the fact", text(fact, "name")),
    options.length
      ? h("div.field", h("strong", "Its dimensions"), h("div.card.list", options.map(line)))
      : h(
          "p.muted",
          `${fact.from} has no parent and no date, so its fact has no dimension. Give it a relation in Models.`,
        ),
    calendar &&
      h(
        "div.fields",
        field(`First day of ${calendar.name}`, text(calendar, "start", { type: "date" }), { size: "half" }),
        field(`Last day of ${calendar.name}`, text(calendar, "end", { type: "date" }), { size: "half" }),
        h("small.field.whole", "A date outside these refers to the unknown member."),
      ),
  ];
}
