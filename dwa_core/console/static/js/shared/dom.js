// Builds elements. Text only ever becomes text nodes, so no name or value can turn into markup.

const SVG = "http://www.w3.org/2000/svg";

/**
 * Builds an element, as `h("a.button", {href}, "text")`. The properties may be left out; empty children are skipped.
 */
export function h(selector, ...content) {
  const [tag, ...classes] = selector.split(".");
  return build(document.createElement(tag), classes, content);
}

export function svg(selector, ...content) {
  const [tag, ...classes] = selector.split(".");
  return build(document.createElementNS(SVG, tag), classes, content);
}

function build(element, classes, content) {
  const properties = content[0]?.constructor === Object ? content.shift() : {};
  element.append(...nodes(content));
  for (const [name, value] of Object.entries(properties)) {
    if (value === undefined || value === null) continue;
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name === "class") classes.push(...[value].flat().filter(Boolean));
    else if (name === "style") Object.entries(value).forEach((entry) => element.style.setProperty(...entry));
    else if (name === "value" || name === "checked") element[name] = value;
    else if (typeof value === "boolean" && !name.startsWith("aria-")) element.toggleAttribute(name, value);
    else element.setAttribute(name, value);
  }
  if (classes.length) element.setAttribute("class", classes.join(" "));
  return element;
}

function nodes(children) {
  return children
    .flat(Infinity)
    .filter((child) => child !== undefined && child !== null && child !== false && child !== "");
}

/**
 * Replaces an element's content. The keyboard's focus goes back to the control of the same name. Content that reuses
 * elements is given as a function, since moving one takes its focus away.
 */
export function fill(element, ...children) {
  const nameOf = (control) => control.dataset?.key ?? control.getAttribute("aria-label") ?? control.textContent;
  const focused = element.contains(document.activeElement) && document.activeElement;
  const namesakes = () =>
    focused
      ? [...element.querySelectorAll(focused.tagName)].filter((control) => nameOf(control) === nameOf(focused))
      : [];
  // Each row of a table has controls of the same names, and what is typed next must not go into the first row.
  const position = namesakes().indexOf(focused);
  const caret = focused && [focused.selectionStart, focused.selectionEnd];
  element.replaceChildren(...nodes(children.map((child) => (typeof child === "function" ? child() : child))));
  const same = namesakes()[position];
  same?.focus({ preventScroll: true });
  if (Number.isInteger(same?.selectionStart)) same.setSelectionRange(...caret);
  return element;
}

/** Tells the form around an element that a button has changed its draft. */
export function edited(element) {
  element.dispatchEvent(new Event("edit", { bubbles: true }));
}

export function topDialog() {
  return [...document.querySelectorAll("dialog[open]")].at(-1);
}

/** Lists the forms of the class `adds` that have text which is not yet added to their draft. */
export function unfinishedForms(root) {
  const hasText = (form) => [...form.querySelectorAll("input:required")].some((input) => input.value);
  return [...root.querySelectorAll("form.adds")].filter(hasText);
}

/** Submits those forms, and says whether all that is typed is now in a draft. What is not points at its fault. */
export function finishForms(root) {
  const refused = [...root.querySelectorAll("input")].find((input) => input.validity.customError);
  if (refused) return refused.reportValidity();
  return unfinishedForms(root).every((form) => form.reportValidity() && !form.requestSubmit());
}

export function icon(name) {
  return svg("svg.icon", { "aria-hidden": true }, svg("use", { href: `#icon-${name}` }));
}

/** Makes an SVG element work as a button, for the keyboard too. */
export function pressable(label, action) {
  const onkeydown = (event) => {
    if (event.key !== "Enter" && event.key !== " ") return;
    event.preventDefault();
    action(event);
  };
  return { role: "button", tabindex: 0, "aria-label": label, onclick: action, onkeydown };
}

export function parameter(name) {
  return new URLSearchParams(location.search).get(name);
}

export function address(path, parameters) {
  const given = Object.entries(parameters).flatMap(([name, value]) =>
    [value ?? []]
      .flat()
      .filter((part) => part !== "")
      .map((part) => [name, part]),
  );
  return given.length ? `${path}?${new URLSearchParams(given)}` : path;
}

/** Keeps choices in the URL, so that a page can be reloaded and linked to. */
export function remember(choices) {
  const known = new URLSearchParams(location.search);
  const all = Object.fromEntries([...known.keys()].map((name) => [name, known.getAll(name)]));
  history.replaceState(null, "", address(location.pathname, { ...all, ...choices }));
}
