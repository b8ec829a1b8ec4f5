// Edits where a source's rows come from, how its files are written, and which of its deliveries are accepted.

import { h } from "../shared/dom.js";
import { chips, choice, field, isTrue, text } from "../shared/forms.js";
import { retainField } from "../shared/retention.js";
import { section } from "../shared/sections.js";
import { session } from "../shared/shell.js";
import { select, toggle } from "../shared/widgets.js";

export const AMBIGUOUS_TIMES = [
  ["earlier", "Is the earlier one"],
  ["later", "Is the later one"],
];
const TYPES = ["csv", "fixed", "json", "jsonl", "xml", "parquet", "avro", "excel", "delta"];
const COMPRESSIONS = ["none", "gzip", "bz2", "zstd", "zip"];
const ENCODINGS = ["utf-8", "utf-16", "windows-1252", "latin-1"];
const ESCAPES = { "\t": "\\t", "\n": "\\n", "\r": "\\r" };

/** Marks a control as that of a key, so that a held file can link to it. */
export function setting(key, element) {
  element.dataset.setting = key;
  return element;
}

export const readsFiles = (values) => !values.table && !values.extract;
export const half = (key, label, control, hint) => setting(key, field(label, control, { size: "half", hint }));
const form = (...content) => h("fieldset.card.padded.fields", { disabled: !session.mayEdit }, content);

export function originFields({ draft }) {
  const schedule = () =>
    half(
      "schedule",
      "Schedule",
      text(draft, "schedule", { class: "mono", placeholder: "None" }),
      "Cron, such as 0 6 * * *.",
    );
  if (draft.extract) {
    const extract = section(draft, "extract");
    return [
      half(
        "extract.url",
        "Database",
        text(extract, "url", { class: "mono", readonly: true }),
        "What it reads is changed in the project's files.",
      ),
      schedule(),
      extract.query === undefined
        ? half("extract.table", "Table", text(extract, "table", { class: "mono", readonly: true }))
        : field("Query", text(extract, "query", { rows: 5, readonly: true }), { size: "whole" }),
      half(
        "extract.cursor",
        "Cursor",
        text(extract, "cursor", { class: "mono", placeholder: "None" }),
        "Without one, each extraction is a snapshot.",
      ),
    ];
  }
  if (draft.table) return [half("table", "Table", text(draft, "table", { class: "mono" })), schedule()];
  const path = text(draft, "path", { class: "mono", placeholder: "orders_%Y-%m-%d.csv" });
  const hint = "* is any text. %Y %m %d %H %M %S date a delivery.";
  return setting("path", field("Path", path, { size: "whole", hint }));
}

export function formatTab({ draft }) {
  const format = section(draft, "format");
  const formatField = (key, label, control, hint) => half(`format.${key}`, label, control, hint);
  const told = (key, values) => choice(format, key, [["", "By the extension"], ...values]);
  const count = (key) => text(format, key, { type: "number", min: 0, placeholder: "0" });
  const unlessDefault = (key, isDefault, value) => (isDefault ? delete format[key] : (format[key] = value));
  const quotes = [
    ['"', '"'],
    ["'", "'"],
    ["", "None"],
  ];
  const quote = format.quote ?? '"';
  return form(
    formatField("type", "File type", told("type", TYPES)),
    formatField("compression", "Compression", told("compression", COMPRESSIONS)),
    formatField("delimiter", "Delimiter", marks(format, "delimiter", "Found from the header"), "\\t is a tab."),
    formatField("encoding", "Encoding", text(format, "encoding", { placeholder: "utf-8", choices: ENCODINGS })),
    formatField(
      "quote",
      "Quote",
      select("Quote", quotes.some(([mark]) => mark === quote) ? quotes : [...quotes, quote], quote, (value) =>
        unlessDefault("quote", value === '"', value),
      ),
    ),
    formatField(
      "escape",
      "Escape",
      text(format, "escape", { class: "mono", maxlength: 1, placeholder: "The quote, doubled" }),
    ),
    formatField("skipRows", "Lines to skip first", count("skipRows")),
    formatField("skipLastRows", "Lines to skip at the end", count("skipLastRows")),
    formatField(
      "decimal",
      "Decimal mark",
      choice(format, "decimal", [
        ["", "Found from the values"],
        [".", "Point"],
        [",", "Comma"],
      ]),
    ),
    formatField("nullValues", "Texts that mean NULL", chips(format, "nullValues")),
    formatField("lineEnd", "Line end", marks(format, "lineEnd", "A line break")),
    formatField("sheet", "Sheet", text(format, "sheet", { placeholder: "The one with the fields" })),
    half(
      "recordsAt",
      "Records at",
      text(draft, "recordsAt", { class: "mono", placeholder: "The top" }),
      "In JSON or XML.",
    ),
    setting(
      "format.header",
      h(
        "div.field.half.level",
        toggle("It has a header", isTrue(format.header ?? true), (isOn) => unlessDefault("header", isOn, false)),
      ),
    ),
  );
}

/** Returns a text box in which a tab or a line break can be typed. */
function marks(values, key, placeholder) {
  const oninput = ({ target: { value } }) => {
    if (value)
      values[key] = Object.entries(ESCAPES).reduce((result, [mark, typed]) => result.replaceAll(typed, mark), value);
    else delete values[key];
  };
  const value = String(values[key] ?? "").replace(/[\t\n\r]/g, (mark) => ESCAPES[mark]);
  return text(values, key, { class: "mono", placeholder, value, oninput });
}

export function deliveriesTab({ draft, edit }) {
  const textField = (key, label, more, hint) => half(key, label, text(draft, key, more), hint);
  return form(
    textField(
      "maxRejectedRows",
      "Rejected rows allowed",
      { placeholder: "0" },
      "A count, or a share such as 1%. A file with more is held.",
    ),
    textField(
      "maxDeletedShare",
      "Share of keys that may be deleted",
      { placeholder: "0.5", inputmode: "decimal" },
      "By one complete delivery.",
    ),
    textField("expectEvery", "Expect a delivery every", { placeholder: "Never late" }, "Such as 26h."),
    textField(
      "timeZone",
      "Time zone",
      { placeholder: "UTC", choices: Intl.supportedValuesOf("timeZone") },
      "Of dates in paths, and of times with no offset.",
    ),
    setting("retain", retainField(edit, "half")),
    readsFiles(draft) && [
      textField("fullPath", "Path of snapshots", { class: "mono", placeholder: "None" }, "Files that have all rows."),
      textField(
        "completeWhen",
        "Marker file",
        { class: "mono", placeholder: "None" },
        "Such as _SUCCESS. A folder waits for it.",
      ),
      textField(
        "batchWindow",
        "Gather files for",
        { placeholder: "No time" },
        "Such as 15m, to wake the warehouse less often.",
      ),
      half(
        "ambiguousTime",
        "A time that occurs twice",
        choice(draft, "ambiguousTime", [["", "Is a bad value"], ...AMBIGUOUS_TIMES]),
        "As clocks go back.",
      ),
    ],
  );
}
