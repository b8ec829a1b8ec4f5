// Makes an element follow a draft as it is typed, by asking the server what the draft gives.

import { later } from "./widgets.js";

const PAUSE_MILLISECONDS = 300;

/** Gives an element `update`, which redraws it once typing pauses. One request runs at a time, and the last counts. */
export function live(element, make) {
  let [underWay, turn] = [null, 0];
  const update = (pause = PAUSE_MILLISECONDS) => {
    const thisTurn = ++turn;
    later(element, async () => {
      await new Promise((resolve) => setTimeout(resolve, pause));
      await Promise.allSettled([underWay]);
      return thisTurn === turn ? (underWay = make()) : null;
    });
  };
  return Object.assign(element, { update });
}
