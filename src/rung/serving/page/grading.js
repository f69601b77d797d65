// Sending the waiting rows to the server, a few at a time, so that progress shows and can be stopped.

import { batchesOf, isWaiting } from "./cases.js";
import { byId } from "./dom.js";
import { allStopped, stopped, withResults } from "./files.js";
import { imageColumns } from "./model.js";
import { inputsOf, predict } from "./server.js";
import { change, current, watch } from "./store.js";
import { reasonOf } from "./words.js";

const BASE64_GROWTH = 1.35;
const NO_RESULT = {
  review: "",
  isStrange: false,
  refer: false,
  grades: [],
  cells: [],
  numbers: {},
  pictures: [],
};
/** @type {AbortController | undefined} */
let running;

/** @param {Row} row */
const bytesOf = (row) =>
  Object.values(row.photos).reduce(
    (sum, { file }) => sum + BASE64_GROWTH * file.size,
    3 * JSON.stringify(row.values).length,
  );

/** About a second's work. @param {Model} model @param {Batch} batch @param {Row[]} waiting */
function nextRows(model, batch, waiting) {
  const hasText = model.columns.some((each) => each.kind === "text");
  const most = batch.kind === "form" ? 1 : imageColumns(model).length ? 2 : hasText ? 25 : 1000;
  let bytes = 0;
  return waiting.slice(0, most).filter((row, place) => {
    bytes += bytesOf(row);
    return place === 0 || bytes < model.limits.body_bytes;
  });
}

/** @param {Model} model @param {Batch} batch @param {Row[]} rows @param {AbortSignal} signal */
async function grade(model, batch, rows, signal) {
  const inputs = [];
  for (const row of rows) {
    try {
      if (bytesOf(row) > model.limits.body_bytes) throw new Error("It is too large to send. Reduce it.");
      inputs.push(await inputsOf(row));
    } catch (error) {
      return change(withResults, batch.id, [row], [{ ...NO_RESULT, error: reasonOf(error) }]);
    }
  }
  const isForm = batch.kind === "form";
  const { results, warnings } = await predict(
    inputs,
    { explain: String(isForm && model.has_reasons) },
    signal,
  );
  // A file's warnings were given when it was read.
  change(withResults, batch.id, rows, isForm ? [{ ...results[0], warnings }] : results);
}

/** The form goes first, since someone is waiting for it. @param {State} state */
function nextBatch(state) {
  const open = batchesOf(state).filter(
    ({ id, rows }) => !state.stopped.has(id) && rows.some((row) => isWaiting(state, row)),
  );
  return open.find((each) => each.kind === "form") ?? open[0];
}

async function gradeWaiting() {
  if (running) return;
  for (let batch = nextBatch(current()); batch; batch = nextBatch(current())) {
    running = new AbortController();
    const state = current();
    const waiting = batch.rows.filter((row) => isWaiting(state, row));
    const done = batch.rows.length - waiting.length;
    Object.assign(byId("progress"), { max: batch.rows.length, value: done });
    byId("doing").textContent =
      `${batch.name}: ${done.toLocaleString("en")} of ${batch.rows.length.toLocaleString("en")}`;
    byId("working").hidden = batch.kind === "form";
    try {
      await grade(state.model, batch, nextRows(state.model, batch, waiting), running.signal);
    } catch (error) {
      if (!running.signal.aborted) change(stopped, batch.id, reasonOf(error));
    }
  }
  running = undefined;
  byId("working").hidden = true;
}

export function startGrading() {
  byId("stop").onclick = () => {
    change(allStopped);
    running?.abort();
  };
  watch(() => queueMicrotask(gradeWaiting));
}
