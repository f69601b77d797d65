// A batch as the table of its download: the user's file, with their grades and the model's columns.

import { errorOf, gradesOf, OFF_THE_SCALE, resultOf } from "./cases.js";
import { targetsOf } from "./model.js";

/** Which files a row was graded on, so that no namesake takes their place. @param {State} state @param {Row} row */
function gradedOn(state, row) {
  if (errorOf(state, row)) return row.gradedOn;
  const own = Object.values(row.photos);
  // One that is spoilt and has no grade is left to be retaken.
  const isOpen =
    own.some((each) => state.spoilt.has(each.digest)) && gradesOf(state, row).every((each) => each === null);
  return isOpen ? "" : own.map(({ path, digest }) => `${path} [${digest}]`).join("; ");
}

/** @param {State} state @param {Batch} batch */
export function downloadOf(state, batch) {
  const added = state.model.download_columns;
  const targets = targetsOf(state.model);
  const places = batch.gradeColumns.map((name) => batch.header.indexOf(name));
  const isFree = (/** @type {string} */ prefix) =>
    !added.some((name) => batch.written.includes(prefix + name));
  const prefix = ["", "model_"].find(isFree) ?? "model_model_";
  const rows = batch.rows.map((row) => {
    /** @type {Value[]} */
    const own = [...row.cells];
    for (const [target, grade] of gradesOf(state, row).entries()) {
      if (grade !== null) own[places[target]] = targets[target].levels[grade];
      // A text that is not on the scale stays until there is a grade in its place.
      else if (row.recorded[target] !== OFF_THE_SCALE) own[places[target]] = "";
    }
    const result = resultOf(state, row);
    const error = errorOf(state, row) || (result ? "" : "Not graded yet.");
    const ours = /** @type {Record<string, string>} */ ({ error, graded_on: gradedOn(state, row) });
    return [...own, ...added.map((name, place) => ours[name] ?? result?.cells[place] ?? null)];
  });
  const codes = state.model.columns.filter((each) => each.kind === "category").map((each) => each.name);
  const header = [...batch.written, ...added.map((name) => prefix + name)];
  return { header, rows, separator: batch.separator, decimal: batch.decimal, codes };
}

/** @param {Batch} batch @param {string} format */
export function downloadName(batch, format) {
  const stem = batch.lists[0]?.file.name.replace(/(-graded( ?\(\d+\))?)?\.\w+(\.gz)?$/i, "");
  return `${batch.kind === "file" ? stem : batch.kind}-graded.${format}`;
}
