// Shows the SQL that an object gives, in each dialect.

import { get } from "../shared/api.js";
import { dialog } from "../shared/dialogs.js";
import { fill, h } from "../shared/dom.js";
import { engineName, session } from "../shared/shell.js";
import { copyButton, later, notice, segments, select } from "../shared/widgets.js";

const TOKEN = /(--.*|'[^']*'|"[^"]*"|\b[A-Z][A-Z_]+\b)/;

export function showSql(name, isDirty) {
  const [body, parts] = [h("div"), h("div.row.grow")];
  let [scripts, title] = [{}, "Tables"];
  const show = (chosen) => {
    title = chosen in scripts ? chosen : "Tables";
    return h("pre.sql", { tabindex: 0 }, highlighted(scripts[title]));
  };
  const choose = (dialect) =>
    later(body, async () => {
      scripts = await get("/sql", { name, dialect });
      fill(
        parts,
        select("Script", Object.keys(scripts), title, (chosen) => fill(body, show(chosen))),
      );
      return show(title);
    });
  const dialects = Object.fromEntries(session.dialects.map((dialect) => [dialect, engineName(dialect)]));
  dialog(
    `SQL for ${name}`,
    [
      isDirty && notice("warn", "This is the saved object, without the changes in hand."),
      h(
        "div.row",
        parts,
        segments(dialects, session.target, choose),
        copyButton("Copy the SQL", () => scripts[title]),
      ),
      body,
    ],
    { size: "wide" },
  );
  choose(session.target);
}

export function highlighted(sql) {
  const kindOf = (token) => ({ "-": "comment", "'": "literal", '"': "name" })[token[0]] ?? "keyword";
  return sql.split(TOKEN).map((part, index) => (index % 2 ? h("span", { class: kindOf(part) }, part) : part));
}
