// A model of several targets. The page shows one at a time: `state.model`, and each row's `result`
// and `decision`, are then that one's. With a single target, all of this changes nothing.

import { state } from "./state.js";

const OWN_KEY = /^(prediction|expected|p_.*|lower|upper|doubt|reasons)$/s;

let shownPlace = 0;

/** @returns {Target[]} */
export const targets = () => state.model.targets ?? [state.model];
export const hasSeveral = () => targets().length > 1;
export const shownTarget = () => shownPlace;

/** The server's result, under the keys that a single target has. @param {Result} result */
export function resultFor(result, place = shownPlace) {
  if (!hasSeveral()) return result;
  const whole = result.whole ?? result;
  const prefix = `${targets()[place].target}_`;
  const own = Object.entries(whole)
    .filter(([key]) => key.startsWith(prefix) && OWN_KEY.test(key.slice(prefix.length)))
    .map(([key, value]) => [key.slice(prefix.length), value]);
  const { error, review, refer, pictures } = whole;
  return /** @type {Result} */ ({ ...Object.fromEntries(own), error, review, refer, pictures, whole });
}

/** The person's grade for each target, as its place on the scale. @param {Row} row */
export const decisionsOf = (row) =>
  targets().map((_, place) => (place === shownPlace ? row.decision : row.decisions?.[place]));

/** @param {number} place */
export function showTarget(place) {
  if (place === shownPlace) return;
  for (const row of state.batches.flatMap((each) => each.rows)) {
    row.decisions = decisionsOf(row);
    row.decision = row.decisions[place];
    row.result &&= resultFor(row.result, place);
  }
  shownPlace = place;
  Object.assign(state.model, targets()[place]);
}
