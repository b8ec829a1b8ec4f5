// Builds the pieces that pages are made of.

import { fill, finishForms, h, icon, parameter, remember } from "./dom.js";
import { matches, number } from "./format.js";

const PAGE_SIZE = 25;

/** Returns a button with the classes in `kind`. An action that fails says why, and none is started twice at once. */
export function button(label, action, { icon: name, kind = "", ...more } = {}) {
  const isSquare = kind.includes("square");
  const element = h(
    "button",
    { type: "button", class: kind, ...(isSquare && { "aria-label": label, title: label }), ...more },
    name && icon(name),
    !isSquare && label,
  );
  element.addEventListener("click", async () => {
    if (element.ariaBusy === "true" || element.ariaDisabled === "true") return;
    element.ariaBusy = "true";
    await reported(action);
    element.ariaBusy = "false";
  });
  return element;
}

export function removeButton(label, action) {
  return button(label, action, { icon: "trash", kind: "quiet square edits" });
}

/** Runs an action, and shows its error as a toast. */
export async function reported(action) {
  try {
    await action();
  } catch (error) {
    toast(error.message, "bad");
    if (!("status" in error)) reportError(error);
  }
}

export function toast(text, tone = "good") {
  const [toasts, message] = [document.getElementById("toasts"), notice(tone, text)];
  toasts.append(message);
  // Shown anew, it lies above any open dialog.
  toasts.hidePopover();
  toasts.showPopover();
  setTimeout(() => message.remove(), tone === "good" ? 3500 : 10000);
}

export function notice(tone, ...content) {
  const name = { good: "done", neutral: "lock", busy: "spark" }[tone] ?? "warning";
  return h("div.notice", { class: tone, role: tone === "bad" ? "alert" : null }, icon(name), h("div.grow", content));
}

export function empty(name, title, text, ...actions) {
  return h("div.empty", icon(name), h("h2", title), h("p", text), actions);
}

export function emptyCard(...content) {
  return h("div.card", empty(...content));
}

export function card(title, tools, ...content) {
  return h("div.card", h("header", h("h2.grow", title), tools), content);
}

export function heading(title, subtitle, ...tools) {
  return h("div.heading", h("div", h("h1", title), h("p.muted", subtitle)), tools);
}

export function search(label, oninput, value = "") {
  const input = h("input", {
    type: "search",
    placeholder: label,
    "aria-label": label,
    value,
    oninput: () => oninput(input.value),
  });
  return h("label.search", icon("search"), input);
}

/** Returns a drop-down list. Each option is a value, or a value and its label. */
export function select(label, options, chosen, onchange) {
  const entries = options.map((option) => (Array.isArray(option) ? option : [option, option]));
  const onchoice = (event) => reported(() => onchange(event.target.value));
  return h(
    "select",
    { "aria-label": label, value: chosen ?? "", onchange: onchoice },
    entries.map(([value, text]) => h("option", { value }, text)),
  );
}

export function toggle(label, checked, onchange) {
  const input = h("input", {
    type: "checkbox",
    role: "switch",
    "data-key": label,
    checked,
    onchange: () => onchange(input.checked),
  });
  return h("label.toggle", input, label);
}

export function segments(options, chosen, onchange) {
  const element = h("div.segments", { role: "group" });
  const draw = (current) =>
    fill(
      element,
      Object.entries(options).map(([value, label]) =>
        button(label, () => draw(value) && onchange(value), { "aria-pressed": value === current }),
      ),
    );
  return draw(chosen);
}

/** Returns tabs. `panels` has, by id, a label and a function that gives the content. `refresh` redraws the open one. */
export function tabs(panels) {
  const ids = Object.keys(panels);
  const [list, panel] = [h("div.tabs", { role: "tablist" }), h("div.stack", { role: "tabpanel" })];
  let chosen = ids.includes(parameter("tab")) ? parameter("tab") : ids[0];
  const refresh = () => later(panel, panels[chosen][1]);
  const choose = (id) => {
    if (!finishForms(panel)) return panel;
    chosen = id;
    remember({ tab: id === ids[0] ? null : id });
    [...list.children].forEach((tab, index) => {
      tab.ariaSelected = ids[index] === id;
      tab.tabIndex = ids[index] === id ? 0 : -1;
    });
    panel.replaceChildren();
    return refresh();
  };
  fill(
    list,
    ids.map((id) => h("button", { role: "tab", onclick: () => choose(id) }, panels[id][0])),
  );
  list.addEventListener("keydown", ({ key }) => {
    const step = { ArrowLeft: ids.length - 1, ArrowRight: 1 }[key];
    const next = step && list.children[(ids.indexOf(chosen) + step) % ids.length];
    next?.focus();
    next?.click();
  });
  choose(chosen);
  return Object.assign(h("div.stack", list, panel), { refresh, choose });
}

/** Fills an element once its content has come, or with the reason why not. Of several calls, the last one counts. */
export function later(element, make) {
  const turn = (element.turn = Symbol());
  const show = (content) => {
    if (element.turn !== turn) return;
    fill(element, content);
    element.ariaBusy = "false";
  };
  const focused = document.activeElement;
  const content = make();
  if (content instanceof Promise) {
    element.ariaBusy = "true";
    if (!element.hasChildNodes()) fill(element, h("p.muted.padded", "Loading…"));
    content.then(show, (error) => {
      show(
        empty(
          "warning",
          "This could not be shown",
          error.message,
          button("Try again", () => later(element, make)),
        ),
      );
      if (!("status" in error)) reportError(error);
    });
  } else {
    show(content);
    // Content that reuses a control takes the focus from it by moving it.
    if (document.activeElement === document.body && element.contains(focused)) focused.focus({ preventScroll: true });
  }
  return element;
}

/** Returns a table. Each column is a title, a function that gives a row's cell, and optionally a class. */
export function table(columns, rows, kind) {
  return h(
    "div.scrolls",
    { class: kind !== "dense" && "stacks" },
    h(
      "table",
      { class: kind },
      h(
        "thead",
        h(
          "tr",
          columns.map(([title, , classes]) => h("th", { class: classes, scope: "col" }, title)),
        ),
      ),
      h(
        "tbody",
        rows.map((row) =>
          h(
            "tr",
            columns.map(([title, content, classes]) =>
              h("td", { class: classes, "data-title": typeof title === "string" ? title : "" }, content(row)),
            ),
          ),
        ),
      ),
    ),
  );
}

/** Returns a card with a table of things that have names. `view` keeps the search and the length between redraws. */
export function searchableTable(title, columns, rows, view) {
  const body = h("div");
  const draw = () => {
    const found = rows.filter((row) => matches(view.query ?? "", row.name));
    const shown = (view.shown ??= PAGE_SIZE);
    const more = () => {
      view.shown *= 4;
      draw();
    };
    fill(
      body,
      table(columns, found.slice(0, shown)),
      !found.length && h("p.padded.muted", "Nothing matches."),
      found.length > shown && h("div.padded", button(`Show more of ${number(found.length)}`, more, { kind: "small" })),
    );
  };
  draw();
  const onsearch = (query) => {
    view.query = query;
    draw();
  };
  return card(title, rows.length > 8 && search(`Search ${title.toLowerCase()}`, onsearch, view.query), body);
}

/** Returns a table whose rows the server gives a page at a time. `view` keeps the page between redraws. */
export async function pagedTable(columns, fetchRows, view, nothing) {
  const body = h("div");
  const draw = async (offset) => {
    const rows = await fetchRows({ limit: PAGE_SIZE + 1, offset });
    view.offset = offset;
    if (!rows.length && !offset) return fill(body, nothing);
    return fill(
      body,
      table(columns, rows.slice(0, PAGE_SIZE)),
      (offset > 0 || rows.length > PAGE_SIZE) &&
        h(
          "div.row.padded",
          button("Newer", () => draw(offset - PAGE_SIZE), { kind: "small", disabled: !offset }),
          button("Older", () => draw(offset + PAGE_SIZE), { kind: "small", disabled: rows.length <= PAGE_SIZE }),
        ),
    );
  };
  return draw(view.offset ?? 0);
}

export function copyButton(label, text) {
  const copy = async () => {
    try {
      await navigator.clipboard.writeText(typeof text === "function" ? text() : text);
      toast("Copied.");
    } catch {
      toast("The browser does not allow copying here. Select the text instead.", "warn");
    }
  };
  return button(label, copy, { icon: "copy", kind: "quiet square" });
}
