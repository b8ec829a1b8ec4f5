// Applies the mapper's actions to a group's values. An end is an `object`, an `attribute` and perhaps a `via`.

import { assign, entriesOf } from "../shared/forms.js";

export const targetOf = ({ object, attribute }) => `${object}.${attribute}`;
export const titleOf = (end) => `${targetOf(end)}${end.via ? ` as ${end.via}` : ""}`;
export const idOf = (end) => JSON.stringify([end.object, end.attribute, end.via ?? null]);

export function mappingOf(values, end) {
  return entriesOf(values.mappings).find(
    (mapping) => mapping.to === targetOf(end) && (mapping.via ?? null) === (end.via ?? null),
  );
}

export function plainMapping(end, field) {
  return { ...(field && { from: field }), to: targetOf(end), ...(end.via && { via: end.via }) };
}

/** Puts others in the place of a mapping, or at the end if it is not among the group's. */
export function replaceMapping(values, old, ...others) {
  const mappings = [...entriesOf(values.mappings)];
  // A file's numbers are read as text, and would be written back in quotes.
  for (const added of others) if (/^-?\d+$/.test(added.sortOrder)) added.sortOrder = Number(added.sortOrder);
  mappings.splice(mappings.includes(old) ? mappings.indexOf(old) : mappings.length, 1, ...others);
  assign(values, "mappings", mappings);
}

/** Returns what a mapping does to the rows, which goes on when its field is no longer loaded; or nothing. */
function ruleOf({ from, filter, sortOrder, optionalCalculation } = {}) {
  // A sort goes by the calculated value.
  const rule = { ...(filter && { filter }), ...(sortOrder && { sortOrder }) };
  if (sortOrder && optionalCalculation) rule.optionalCalculation = optionalCalculation;
  return from && (filter || sortOrder) ? { from, ...rule } : null;
}

function whatStays(rule) {
  const kept = [rule?.filter && "filter", rule?.sortOrder && "sort order"].filter(Boolean);
  return rule ? ` The ${kept.join(" and ")} on ${rule.from} still ${kept.length > 1 ? "apply" : "applies"}.` : "";
}

/** Maps a field to an attribute, and says so. What was written for the field before it does not pass to the new one. */
export function link(values, { field, ...end }, formerField) {
  const old = mappingOf(values, end);
  if (old && formerField === field) return `${field} is mapped to ${targetOf(end)} already.`;
  const rule = ruleOf(old);
  const ruleOnField = entriesOf(values.mappings).find(
    (mapping) => !mapping.to && mapping.from === field && !mapping.optionalCalculation,
  );
  if (ruleOnField && old) replaceMapping(values, ruleOnField);
  replaceMapping(values, old ?? ruleOnField, { ...plainMapping(end, field), ...ruleOnField }, ...(rule ? [rule] : []));
  const dropped = old?.optionalCalculation ? `, without the calculation of ${old.from}` : "";
  return `Mapped ${field} to ${targetOf(end)}${dropped}.${whatStays(rule)}`;
}

/** Removes the mapping to an attribute, and says so. `links` are all that the group has. */
export function unlink(values, end, links) {
  // autoMap would make the link again, so what it makes is written out instead.
  if (values.autoMap === end.object && !end.via) {
    for (const automatic of links.filter(({ position }) => position === null))
      replaceMapping(values, null, plainMapping(automatic, automatic.field));
    delete values.autoMap;
  }
  const old = mappingOf(values, end);
  const rule = ruleOf(old);
  replaceMapping(values, old, ...(rule ? [rule] : []));
  return `Removed the mapping to ${targetOf(end)}.${whatStays(rule)}`;
}
