// Builds controls that write into a declaration. A value that is empty or the default is left out of the file.

import { edited, fill, h } from "./dom.js";
import { button, select, toggle } from "./widgets.js";

const SET_ASIDE = Symbol("set aside");
let lastId = 0;

/** Returns whether a flag is set. Files are read as text, so it may come in any of YAML's spellings. */
export const isTrue = (value) => /^(true|yes|on|y|t|1)$/i.test(value);
export const listOf = (value) => (Array.isArray(value) ? value : []);
export const entriesOf = (value) => listOf(value).filter((entry) => entry?.constructor === Object);

/** Returns the name by which mappings refer to a source's field. */
export const keyOf = ({ path, fieldKey }) => [path, fieldKey].filter(Boolean).join(".").replaceAll("[]", "");

/** Returns the names of the attributes in an object's key. One that declares none is keyed by file and row. */
export function keyNames({ attributes }) {
  const names = entriesOf(attributes).flatMap(({ name, businessKey }) => (isTrue(businessKey) ? name : []));
  return names.length ? names : ["SourcePath", "SourceRow"];
}

/** Returns a text that is equal for declarations that would read the same from a file. */
export function asRead(values) {
  return JSON.stringify(values, (_, value) =>
    value?.constructor === Object
      ? Object.fromEntries(Object.entries(value).sort(([a], [b]) => a.localeCompare(b)))
      : typeof value === "object"
        ? value
        : String(value),
  );
}

export function assign(values, key, value, fallback = "") {
  const isEmpty = value === fallback || value === false || value === "" || (Array.isArray(value) && !value.length);
  if (isEmpty) delete values[key];
  else values[key] = value;
}

/**
 * Keeps only the `wanted` of some `keys`, as when a type is chosen. What goes is remembered, and comes back when it is
 * wanted again.
 */
export function keepOnly(values, keys, wanted) {
  const aside = (values[SET_ASIDE] ??= {});
  for (const key of keys) {
    const [from, to] = wanted.includes(key) ? [aside, values] : [values, aside];
    if (key in from) to[key] = from[key];
    delete from[key];
  }
}

export function field(label, control, { hint, size } = {}) {
  const input = control.matches("input, select, textarea") ? control : control.querySelector("input, select, textarea");
  if (input) input.id = `field-${++lastId}`;
  input?.setAttribute("aria-label", label);
  return h("div.field", { class: size }, h("label", { for: input?.id }, label), control, hint && h("small", hint));
}

/** Returns a text box. With `rows` it takes several lines, and with `choices` it offers those. */
export function text(values, key, { choices, ...more } = {}) {
  // A browser's own box for numbers reports any other text as empty, which would drop it unseen.
  const isNumber = more.type === "number";
  const oninput = ({ target: { value } }) =>
    assign(values, key, isNumber && /^-?\d{1,15}$/.test(value) ? Number(value) : value);
  const input = h(more.rows ? "textarea" : "input", {
    value: values[key] ?? "",
    oninput,
    spellcheck: "false",
    autocomplete: "off",
    ...more,
    ...(isNumber && { type: "text" }),
  });
  return choices ? offering(input, choices) : input;
}

export function offering(input, choices) {
  const id = `choices-${++lastId}`;
  input.setAttribute("list", id);
  return h(
    "div.grow",
    input,
    h(
      "datalist",
      { id },
      [...new Set(choices)].map((value) => h("option", { value })),
    ),
  );
}

/** Returns a drop-down list. The first option is the default. A written value that is none of them is shown too. */
export function choice(values, key, options, onchange = () => {}, label = key) {
  const known = options.map((option) => [option].flat()[0]);
  const chosen = values[key] ?? known[0];
  return select(label, known.includes(chosen) ? options : [...options, chosen], chosen, (value) => {
    assign(values, key, value, known[0]);
    onchange(value);
  });
}

export function flag(values, key, label) {
  return toggle(label, isTrue(values[key]), (isOn) => assign(values, key, isOn));
}

/**
 * Returns a control for a list of texts, for which `choices` are offered. Text that is still in the box counts as one
 * of them, so a save never drops it; whether it names anything is for the server to say.
 */
export function chips(values, key, choices, onchange = () => {}) {
  let names = [values[key] ?? []].flat();
  const chosen = h("div.row.wrap");
  const input = h("input", { placeholder: choices ? "Search and add" : "Type, then Enter", autocomplete: "off" });
  const withTyped = () => {
    const typed = choices ? input.value.trim() : input.value;
    return [...new Set(typed ? [...names, typed] : names)];
  };
  const change = (all) => {
    names = all;
    assign(values, key, withTyped());
    draw();
    onchange();
    edited(input);
  };
  const add = () => {
    const all = withTyped();
    input.value = "";
    change(all);
  };
  const draw = () => {
    chosen.hidden = !names.length;
    fill(
      chosen,
      names.map((name) =>
        h(
          "span.badge.busy",
          name,
          button(`Remove ${name}`, () => change(names.filter((other) => other !== name)), {
            icon: "close",
            kind: "quiet square",
          }),
        ),
      ),
    );
  };
  input.addEventListener("input", (event) => {
    const isPicked = !event.inputType || event.inputType === "insertReplacementText";
    if (isPicked) add();
    else assign(values, key, withTyped());
  });
  input.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || !input.value) return;
    event.preventDefault();
    add();
  });
  draw();
  return h("div.row.wrap.chips", chosen, choices ? offering(input, choices) : input);
}

/** Calls `listener` after each edit within an element. */
export function onEdit(element, listener) {
  for (const name of ["input", "change", "edit"]) element.addEventListener(name, listener);
  return element;
}
