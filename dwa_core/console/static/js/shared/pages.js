// Says where each declaration is edited.

import { address } from "./dom.js";

/** This gives, for each folder of the project, the word for one of its items. */
export const NOUNS = {
  sources: "source",
  models: "object",
  mappings: "group",
  marts: "mart",
  tasks: "task",
  checks: "check",
};
const PATHS = {
  source: "/sources",
  object: "/models",
  group: "/mappings",
  mart: "/marts",
  task: "/additional-tasks",
  check: "/qpi",
};

/** Returns the address at which a source, object, group, mart, task or check is open. */
export const pageOf = (noun, name) => address(PATHS[noun], { [noun === "group" ? "group" : "name"]: name });
