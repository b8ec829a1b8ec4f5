// Edits how names in the project become names in the warehouse.

import { fill, h } from "../shared/dom.js";
import { choice, field, text } from "../shared/forms.js";
import { session } from "../shared/shell.js";
import { card, notice, table } from "../shared/widgets.js";

const CASINGS = [
  ["snake", "snake_case"],
  ["upper", "UPPER_CASE"],
  ["camel", "camelCase"],
  ["pascal", "PascalCase"],
];
const TABLE = { snake: "order_line", upper: "ORDER_LINE", camel: "orderLine", pascal: "OrderLine" };
const COLUMN = { snake: "unit_price", upper: "UNIT_PRICE", camel: "unitPrice", pascal: "UnitPrice" };

export function namingTab(draft) {
  const naming = (draft.values.naming ??= {});
  const example = h("div");
  const draw = () =>
    fill(
      example,
      table(
        [
          ["In the model", (row) => row[0]],
          ["In the warehouse", (row) => h("code", row[1])],
        ],
        [
          ["The object OrderLine", `core.${TABLE[naming.tableNameCasing ?? "snake"]}`],
          ["Its attribute UnitPrice", `${naming.columnPrefix ?? ""}${COLUMN[naming.columnNameCasing ?? "snake"]}`],
        ],
        "even",
      ),
    );
  draw();
  return [
    card(
      "Naming conventions",
      h("small", "They apply to every generated table and column"),
      h(
        "fieldset.padded.fields",
        { disabled: !session.mayEdit, oninput: draw },
        field("Table names", choice(naming, "tableNameCasing", CASINGS, draw)),
        field("Column names", choice(naming, "columnNameCasing", CASINGS, draw)),
        field("Column prefix", text(naming, "columnPrefix", { class: "mono", placeholder: "None" })),
      ),
      example,
    ),
    notice(
      "warn",
      "A change renames tables and columns in place, so SQL and reports that name them have to follow. An environment's own naming in dwa.yaml wins over these.",
    ),
  ];
}
