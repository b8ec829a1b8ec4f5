// Runs the project's tests, each in a scratch warehouse, and shows the rows that differ.

import { get, parseExactly, post } from "../shared/api.js";
import { fill, h } from "../shared/dom.js";
import { badge, cell, counted, duration, sentence } from "../shared/format.js";
import { session, stopped } from "../shared/shell.js";
import { button, card, emptyCard, notice, table } from "../shared/widgets.js";

export async function testsTab() {
  if (session.problems.length) return stopped();
  const tests = await get("/tests");
  if (!tests.length) {
    const text = [
      "A test in ",
      h("code", "tests/"),
      " gives files, and the rows that they must load. That folder is not pushed, so tests run where the project is kept.",
    ];
    return emptyCard("checks", "There are no tests here", text);
  }
  const [summary, results] = [h("span", { role: "status" }), new Map()];
  const sumUp = () => {
    const failed = [...results.values()].filter((result) => !result.isPassed).length;
    const outcome = results.size > 0 && `: ${results.size - failed} passed, ${failed} failed`;
    fill(summary, counted(tests.length, "test"), outcome);
  };
  const rows = tests.map((test) => testRow(test, results, sumUp));
  const runAll = async () => {
    results.clear();
    rows.forEach((row) => row.draw());
    for (const row of rows) if (row.isConnected) await row.run();
  };
  sumUp();
  return card(summary, button("Run all", runAll, { icon: "play", kind: "primary edits" }), h("div.list", rows));
}

function testRow({ name, description, place }, results, sumUp) {
  const element = h("div.stack.snug", { role: "group", "aria-label": name });
  const draw = (isRunning) => {
    const result = results.get(name);
    fill(
      element,
      h(
        "div.row",
        badge(isRunning ? "running" : result ? (result.isPassed ? "passed" : "failed") : "not run"),
        h("div.grow", h("strong", name), " ", description, h("div", h("small.mono", place))),
        result && h("small", duration(Number(result.seconds))),
        button(`Run ${name}`, run, { icon: "play", kind: "quiet square edits", "aria-disabled": isRunning }),
      ),
      result?.errors.map((error) => notice("bad", sentence(error))),
      result?.differences.map(difference),
      result?.notes.map((note) => notice("busy", sentence(note))),
    );
  };
  async function run() {
    results.delete(name);
    draw(true);
    try {
      const { tests } = await post(`/test?${new URLSearchParams({ name })}`, undefined, parseExactly);
      results.set(name, tests[0]);
    } finally {
      draw();
      sumUp();
    }
  }
  draw();
  return Object.assign(element, { draw, run });
}

function difference({ subject, columns, missing, unexpected }) {
  const rows = [...missing.map((row) => ["missing", row]), ...unexpected.map((row) => ["unexpected", row])];
  const mark = ([kind]) => h("span.badge", { class: kind === "missing" ? "bad" : "warn" }, kind);
  const values = columns.map((name, index) => [name, ([, row]) => cell(row[index])]);
  return h("div.card", table([[subject, mark, "tight"], ...values], rows, "dense"));
}
