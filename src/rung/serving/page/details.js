// Reasons and pictures are slow and large, so only the open case's are fetched and held.

import { resultOf } from "./cases.js";
import { imageColumns } from "./model.js";
import { inputsOf, predict } from "./server.js";
import { reasonOf } from "./words.js";

/** @typedef {{inputs: string, result?: Result, problem?: string}} Details */

const PICTURE_SIDE = "1344";
/** @type {Details} */
let held = { inputs: "" };
let fetching = new AbortController();

/** What is there so far. `arrived` is called when there is more. @param {State} state @param {Row | undefined} row @param {() => void} arrived */
export function detailsOf(state, row, arrived) {
  const result = row && resultOf(state, row);
  const lacksReasons = state.model.has_reasons && !result?.grades[0]?.reasons;
  const isWanted = row && result && !result.error && (lacksReasons || imageColumns(state.model).length);
  const inputs = isWanted ? row.inputs : "";
  if (inputs === held.inputs) return held;
  fetching.abort();
  fetching = new AbortController();
  held = { inputs };
  if (isWanted) fetchInto(state.model, row, fetching.signal).then(arrived);
  return held;
}

/** @param {Model} model @param {Row} row @param {AbortSignal} signal */
async function fetchInto(model, row, signal) {
  const query = { explain: String(model.has_reasons), heatmaps: "true", side: PICTURE_SIDE };
  try {
    const [result] = (await predict([await inputsOf(row)], query, signal)).results;
    if (!signal.aborted) held = result.error ? { ...held, problem: result.error } : { ...held, result };
  } catch (error) {
    if (!signal.aborted) held = { ...held, problem: reasonOf(error) };
  }
}
