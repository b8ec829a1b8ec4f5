// Draws the frame of the site. Its pages are told apart after the #, which works from a file too.

import { fill, h, icon } from "../../console/static/js/shared/dom.js";
import { counted } from "../../console/static/js/shared/format.js";
import { empty, heading, search, searchableTable } from "../../console/static/js/shared/widgets.js";
import { addressOf, entries, entriesOfKind, KINDS, link, pageOf } from "./content.js";
import { lineageCard, modelCard } from "./diagrams.js";
import { columnPage, entryPage } from "./entry.js";
import { searchPage } from "./search.js";

const PROJECT = document.body.dataset.title;
const PAGES = new Map([
  ["", { title: "Overview", icon: "table", draw: overview }],
  ["model", { title: "Model", icon: "models", draw: () => whole(modelCard("Objects and their relations")) }],
  ["lineage", { title: "Lineage", icon: "mappings", draw: () => whole(lineageCard("From sources to marts")) }],
]);
const kinds = Object.entries(KINDS).filter(([kind]) => entriesOfKind(kind).length);

function overview() {
  if (!kinds.length) return empty("models", "The project is empty", "Its sources, objects and marts will show here.");
  const list = ([kind, { title, section }]) => {
    const ofKind = entriesOfKind(kind);
    const columns = [
      ["Name", (entry) => link(entry.id)],
      ofKind.some((entry) => entry.section) && [section, (entry) => entry.section],
      kind !== "check" && ["Table", (entry) => h("code", Object.keys(entry.tables)[0])],
      ["Description", (entry) => entry.description, "prose"],
    ];
    return searchableTable(title, columns.filter(Boolean), ofKind, {});
  };
  const counts = kinds.map(([kind]) => counted(entriesOfKind(kind).length, kind));
  return [heading(PROJECT, counts.join(" · ")), kinds.map(list)];
}

function whole(diagram) {
  return diagram ?? empty("models", "There is no diagram of the whole", "The page of each table has its own.");
}

/** Returns the title and the content of the page at these steps of an address. */
function pageAt(first, name, columnName) {
  if (first === "search") return ["Search", searchPage(name ?? "")];
  if (PAGES.has(first)) return [PAGES.get(first).title, PAGES.get(first).draw()];
  const entry = entries.get(`${first}/${name}`);
  const column = entry?.columns.find((known) => known.name === columnName);
  if (column) return [`${name}.${columnName}`, columnPage(entry, column)];
  if (entry && !columnName) return [name, entryPage(entry)];
  return ["Not found", empty("search", "There is no such page", "It may have been renamed. Search for it.")];
}

function stepsOfAddress() {
  try {
    return location.hash.slice(2).split("/").map(decodeURIComponent);
  } catch {
    return [location.hash];
  }
}

const links = new Map(
  [...entries.values()].map(({ id, kind, name }) => [
    id,
    h("a", { href: pageOf(id) }, icon(KINDS[kind].icon), h("span.clip", name)),
  ]),
);
const finder = search("Search", (query) => {
  // One search is one step of the browser's history, however many letters it has.
  const address = query.trim() ? addressOf("search", query) : "#/";
  history[stepsOfAddress()[0] === "search" ? "replaceState" : "pushState"](null, "", address);
  show();
});
const [input, page] = [finder.querySelector("input"), h("section.stack", { tabindex: -1 })];

function show() {
  const steps = stepsOfAddress();
  const [title, content] = pageAt(...steps);
  document.title = `${title} · ${PROJECT}`;
  page.replaceChildren();
  fill(page, content);
  page.scrollTop = page.closest("main").scrollTop = 0;
  fill(
    document.querySelector(".topbar nav"),
    [...PAGES].map(([path, target]) =>
      h("a", { href: addressOf(path), "aria-current": path === steps[0] && "page" }, icon(target.icon), target.title),
    ),
  );
  document.querySelector(".sidebar [aria-current]")?.removeAttribute("aria-current");
  const current = links.get(`${steps[0]}/${steps[1]}`);
  current?.setAttribute("aria-current", true);
  current?.scrollIntoView({ block: "nearest" });
  return steps;
}

function follow() {
  const [first, query] = show();
  input.value = first === "search" ? (query ?? "") : "";
  page.focus({ preventScroll: true });
}

const list = kinds.map(([kind, { title }]) => [h("h3", title), entriesOfKind(kind).map(({ id }) => links.get(id))]);
fill(
  document.querySelector("main"),
  h("div.split", h("aside.sidebar", finder, h("nav", { "aria-label": "Tables and checks" }, list)), page),
);
addEventListener("hashchange", follow);
addEventListener("keydown", (event) => {
  if (event.key === "Enter" && event.target === input && input.value.trim()) page.querySelector("td a")?.click();
  if (event.key !== "/" || event.target.matches("input")) return;
  event.preventDefault();
  input.select();
});
follow();
document.body.dataset.ready = "";
