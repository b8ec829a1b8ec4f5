// Draws the page /: what is loaded, held and waiting.

import { filesTab, runsTab } from "./operations/history.js";
import { erasureTab, refreshErasures } from "./operations/erasure.js";
import { flowTab } from "./operations/flow.js";
import { overviewTab } from "./operations/overview.js";
import { refreshRows, rowsTab } from "./operations/rows.js";
import { refreshTimeline, whyTab } from "./operations/why.js";
import { fill, h, parameter } from "./shared/dom.js";
import { session, start, stopped } from "./shared/shell.js";
import { heading, tabs } from "./shared/widgets.js";

start((main) => {
  const ifValid = (tab) => () => (session.problems.length ? stopped() : tab());
  const panels = tabs({
    overview: ["Overview", ifValid(overviewTab)],
    flow: ["Flow and lineage", ifValid(flowTab)],
    files: ["Deliveries", ifValid(filesTab)],
    runs: ["Runs", ifValid(runsTab)],
    rows: ["Tables", ifValid(rowsTab)],
    why: ["Key timeline", ifValid(whyTab)],
    erasure: ["Erasure", ifValid(erasureTab)],
  });
  fill(
    main,
    h(
      "div.page.stack",
      heading("Operations", "What has landed, what has loaded, and what needs you. Times are UTC."),
      panels,
    ),
  );
  // What is being typed is left alone.
  const refreshers = { why: refreshTimeline, rows: refreshRows, erasure: refreshErasures };
  return () => (refreshers[parameter("tab")] ?? panels.refresh)(panels.refresh);
});
