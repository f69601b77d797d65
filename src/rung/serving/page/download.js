// A batch as CSV: the user's own columns and order, the model's columns, and the person's grades.

import { make } from "./dom.js";
import { errorOf } from "./state.js";
import { decisionsOf, hasSeveral, shownTarget, targets } from "./targets.js";

/** @param {unknown} value */
function csvCell(value) {
  const text = String(value ?? "");
  const isFormula = /^(\s*[=+\-@]|[\t\r])/.test(text) && !/^[+-]?[\d.,]+(e[+-]?\d+)?%?$/i.test(text);
  return /[",;\r\n]/.test(text) || isFormula
    ? `"${isFormula ? "'" : ""}${text.replaceAll('"', '""')}"`
    : text;
}

/** The columns of the person's grades: the model's own columns of labels, unless in use. @param {Batch} batch */
export function decisionColumns(batch) {
  const placeOf = (/** @type {string} */ name) =>
    batch.header.findIndex((each) => each.toLowerCase() === name.toLowerCase());
  return targets().map(({ target }) => {
    let name = target;
    while (placeOf(name) >= 0 && batch.rows.some((row) => row.cells[placeOf(name)].trim()))
      name = `checked_${name}`;
    return batch.header[placeOf(name)] ?? name;
  });
}

/** The names of the model's first and last columns. rung fit knows all between as the model's. */
function ends() {
  const prefixes = targets().map(({ target }) => (hasSeveral() ? `${target}_` : ""));
  return [`${prefixes[0]}prediction`, `${prefixes.at(-1)}doubt`];
}

/** @param {Row | undefined} row */
const wholeOf = (row) => row?.result?.whole ?? row?.result;

/** @param {Batch} batch */
function csvOf(batch) {
  const keys = Object.keys(wholeOf(batch.rows.find((row) => row.result && !errorOf(row))) ?? {});
  const [first, last] = ends();
  const inner = keys
    .slice(keys.indexOf(first) + 1)
    .filter((key) => !["error", last].includes(key) && !/(^|_)reasons$/.test(key));
  const added = [first, ...inner, "error", last];
  const decided = decisionColumns(batch);
  const own = [...batch.header, ...decided.filter((name) => !batch.header.includes(name))];
  const lines = batch.rows.map((row) => {
    /** @type {Record<string, unknown>} */
    const result = { ...wholeOf(row), error: errorOf(row) || (row.result ? "" : "Not graded yet.") };
    const grades = decisionsOf(row).map((level, place) => targets()[place].levels[level ?? -1]);
    const cells = own.map((name, place) =>
      decided.includes(name) ? grades[decided.indexOf(name)] : row.cells[place],
    );
    return [...cells, ...added.map((key) => result[key])];
  });
  const prefix = own.some((name) => added.includes(name)) ? "model_" : "";
  // A column that was matched by hand gets the model's name for it, so that the model reads the file.
  const matched = Object.entries(batch.answers).filter(([name]) => name.startsWith("column "));
  const renamed = new Map(matched.map(([name, chosen]) => [chosen, name.slice("column ".length)]));
  const header = [...own.map((name) => renamed.get(name) ?? name), ...added.map((name) => prefix + name)];
  return [header, ...lines].map((line) => `${line.map(csvCell).join(",")}\n`).join("");
}

/** @param {Batch} batch */
export function download(batch) {
  // The mark at the start tells Excel that this is UTF-8.
  const href = URL.createObjectURL(new Blob([`\ufeff${csvOf(batch)}`], { type: "text/csv" }));
  const stem = batch.kind === "file" ? batch.name.replace(/\.[a-z0-9.]+(?= \(\d+\)$|$)/i, "") : batch.kind;
  make("a", { href, download: `${stem}-graded.csv` }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
  batch.isUnsaved = false;
}

/**
 * An earlier download goes on where it was: its grades come back, and the model's columns are made anew.
 * @param {Batch} batch
 */
export function resume(batch) {
  const { header, rows } = batch;
  const plain = header.map((name) => name.replace(/^model_/, ""));
  const [first, last] = ends();
  const expected = first.replace(/prediction$/, "expected");
  const start = plain.findIndex((name, place) => name === first && plain[place + 1] === expected);
  const own = start - targets().length;
  const isOurs = targets().every(
    ({ target }, place) => header[own + place]?.replace(/^(checked_)+/, "") === target,
  );
  if (!isOurs || plain.at(-1) !== last) return;
  const decisions = rows.map(({ cells }) =>
    targets().map(({ levels }, place) => {
      const cell = cells[own + place];
      return cell ? levels.map(String).indexOf(cell.replace(/^'/, "")) : undefined;
    }),
  );
  if (decisions.flat().includes(-1)) return;
  batch.header = header.slice(0, own);
  for (const [place, row] of rows.entries()) {
    row.cells = row.cells.slice(0, own);
    Object.assign(row, { decisions: decisions[place], decision: decisions[place][shownTarget()] });
  }
}
