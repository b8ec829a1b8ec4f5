// Joins two sets of changes to one declaration.

import { asRead } from "./forms.js";

/** Under this key, a list's entry has the name that it is saved under. It is never sent. */
export const SAVED_NAME = Symbol("saved name");

const isMap = (value) => value?.constructor === Object;
const isSame = (one, other) => asRead(one) === asRead(other);

/**
 * Returns `mine` with what `theirs` has changed since `base`. Where both changed one value, mine stays and it clashes.
 */
export function merge(base, mine, theirs) {
  let clashes = false;

  function value(was, ours, other) {
    if (isSame(was, ours)) return other;
    if (isSame(was, other) || isSame(ours, other)) return ours;
    if (isMap(ours) && isMap(other)) return map(isMap(was) ? was : {}, ours, other);
    const lists = [was ?? [], ours, other].map(byIdentity);
    if (lists.every(Boolean)) return list(...lists);
    clashes = true;
    return ours;
  }

  function map(was, ours, other) {
    const joined = { ...ours };
    for (const key of Object.keys({ ...ours, ...other })) {
      joined[key] = value(was[key], ours[key], other[key]);
      if (joined[key] === undefined) delete joined[key];
    }
    return joined;
  }

  function list(was, ours, other) {
    const order = (entries) => [...entries.keys()].filter((key) => was.has(key) && ours.has(key) && other.has(key));
    const [isMineMoved, isTheirsMoved] = [ours, other].map((entries) => !isSame(order(entries), order(was)));
    clashes ||= isMineMoved && isTheirsMoved && !isSame(order(ours), order(other));
    const keys = (isTheirsMoved && !isMineMoved ? [other, ours] : [ours, other]).flatMap((entries) => [
      ...entries.keys(),
    ]);
    return [...new Set(keys)].flatMap((key) => value(was.get(key), ours.get(key), other.get(key)) ?? []);
  }

  return { values: value(base, mine, theirs), clashes };
}

/** Returns a list's entries by what tells them apart, or null if they cannot be told apart. */
function byIdentity(list) {
  if (!Array.isArray(list) || !list.every(isMap)) return null;
  const identityOf = (entry) => {
    const name = entry[SAVED_NAME] ?? entry.name ?? entry.fieldKey;
    return asRead([name?.trim?.(), entry.path, entry.to, entry.via, entry.source, !name && !entry.to && entry.from]);
  };
  const entries = new Map(list.map((entry) => [identityOf(entry), entry]));
  return entries.size === list.length ? entries : null;
}
