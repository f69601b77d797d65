// Sending the waiting rows to the server, a few at a time, so that progress shows and can be stopped.

import { byId } from "./dom.js";
import { notify } from "./notices.js";
import { inputsOf, predict } from "./server.js";
import { changed, imageColumns, isStrange, isWaiting, state } from "./state.js";
import { resultFor } from "./targets.js";
import { reasonOf } from "./words.js";

const BASE64_GROWTH = 1.35;
/** @type {AbortController | undefined} */
let running;

/** @param {Row} row */
const bytesOf = (row) =>
  Object.values(row.photos).reduce(
    (sum, { file }) => sum + BASE64_GROWTH * file.size,
    3 * JSON.stringify(row.values).length,
  );

/** About a second's work. @param {Batch} batch */
function nextRows(batch) {
  const hasText = state.model.columns.some((each) => each.kind === "text");
  const most = batch.kind === "form" ? 1 : imageColumns().length ? 2 : hasText ? 25 : 1000;
  const rows = batch.rows.filter(isWaiting).slice(0, most);
  let bytes = 0;
  return rows.filter((row, place) => {
    bytes += bytesOf(row);
    return place === 0 || bytes < state.model.limits.body_bytes;
  });
}

/** @param {Batch} batch @param {AbortSignal} signal */
async function gradeSome(batch, signal) {
  const [rows, inputs] = /** @type {[Row[], Record<string, Value>[]]} */ ([[], []]);
  for (const row of nextRows(batch)) {
    try {
      if (bytesOf(row) > state.model.limits.body_bytes)
        throw new Error("It is too large to send. Reduce it.");
      inputs.push(await inputsOf(row));
      rows.push(row);
    } catch (error) {
      row.fault = reasonOf(error);
    }
  }
  if (!rows.length) return;
  const answer = await predict(
    inputs,
    { explain: String(batch.kind === "form" && state.model.has_reasons) },
    signal,
  );
  for (const [place, row] of rows.entries()) row.result = resultFor(answer.predictions[place]);
  // Those of a file were given when it was read.
  if (batch.kind === "form") rows[0].warnings = answer.warnings;
  batch.isUnsaved = true;
}

/** A warning if so many rows are strange that they seem to come from elsewhere. @param {Batch} batch */
export function sourceWarning(batch) {
  const { rows, share } = state.model.another_source;
  const [strange, graded] = [
    batch.rows.filter(isStrange).length,
    batch.rows.filter((row) => row.result).length,
  ];
  if (batch.kind === "form" || strange < Math.max(rows, share * graded)) return "";
  const cause = imageColumns().length
    ? "another camera or another kind of picture"
    : "another source or other units";
  return `${batch.name}: ${strange} of ${graded} are unlike what the model learnt from, as with ${cause}. Do not rely on any of these grades until the model has been checked on such cases.`;
}

/** The form goes first, since someone is waiting for it. */
function nextBatch() {
  const open = state.batches.filter((each) => !each.isStopped && each.rows.some(isWaiting));
  return open.find((each) => each.kind === "form") ?? open[0];
}

export async function gradeWaiting() {
  if (running) return;
  running = new AbortController();
  for (let batch = nextBatch(); batch; batch = nextBatch()) {
    const done = batch.rows.length - batch.rows.filter(isWaiting).length;
    Object.assign(byId("progress"), { max: batch.rows.length, value: done });
    byId("doing").textContent =
      `${batch.name}: ${done.toLocaleString("en")} of ${batch.rows.length.toLocaleString("en")}`;
    byId("working").hidden = batch.kind === "form";
    try {
      await gradeSome(batch, running.signal);
      batch.problem = "";
      if (!batch.rows.some(isWaiting) && sourceWarning(batch)) notify(sourceWarning(batch), batch);
    } catch (error) {
      if (running.signal.aborted) running = new AbortController();
      else {
        Object.assign(batch, { isStopped: true, problem: reasonOf(error) });
        notify(`${batch.name}: ${batch.problem}`, batch);
      }
    }
    changed();
  }
  running = undefined;
  byId("working").hidden = true;
}

export function stopGrading() {
  for (const batch of state.batches) batch.isStopped = batch.rows.some(isWaiting);
  running?.abort();
  changed();
}
