// A batch as CSV: the user's own columns and order, the model's columns, and the person's grades.

import { make } from "./dom.js";
import { errorOf, state } from "./state.js";

/** @param {unknown} value */
function csvCell(value) {
  const text = String(value ?? "");
  const isFormula = /^(\s*[=+\-@]|[\t\r])/.test(text) && !/^[+-]?[\d.,]+(e[+-]?\d+)?%?$/i.test(text);
  return /[",;\r\n]/.test(text) || isFormula
    ? `"${isFormula ? "'" : ""}${text.replaceAll('"', '""')}"`
    : text;
}

/** The column of the person's grades: the model's own column of labels, unless that is in use. @param {Batch} batch */
export function decisionColumn(batch) {
  const placeOf = (/** @type {string} */ name) =>
    batch.header.findIndex((each) => each.toLowerCase() === name.toLowerCase());
  let name = state.model.target;
  while (placeOf(name) >= 0 && batch.rows.some((row) => row.cells[placeOf(name)].trim()))
    name = `checked_${name}`;
  return batch.header[placeOf(name)] ?? name;
}

/** @param {Batch} batch */
function csvOf(batch) {
  const keys = Object.keys(batch.rows.find((row) => row.result && !errorOf(row))?.result ?? {});
  const inner = keys
    .slice(keys.indexOf("prediction") + 1)
    .filter((key) => !["error", "doubt", "reasons"].includes(key));
  // rung fit knows the model's columns by this order, and does not learn from them.
  const added = ["prediction", ...inner, "error", "doubt"];
  const decided = decisionColumn(batch);
  const own = batch.header.includes(decided) ? batch.header : [...batch.header, decided];
  const lines = batch.rows.map((row) => {
    /** @type {Record<string, unknown>} */
    const result = { ...row.result, error: errorOf(row) || (row.result ? "" : "Not graded yet.") };
    const cells = own.map((name, place) =>
      name === decided ? state.model.levels[row.decision ?? -1] : row.cells[place],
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
  const start = header.findIndex(
    (name, place) => /^(model_)?prediction$/.test(name) && /^(model_)?expected$/.test(header[place + 1]),
  );
  const isOurs = header[start - 1]?.replace(/^(checked_)+/, "") === state.model.target;
  if (!isOurs || !/^(model_)?doubt$/.test(header.at(-1) ?? "")) return;
  const names = state.model.levels.map(String);
  const decisions = rows.map(({ cells }) =>
    cells[start - 1] ? names.indexOf(cells[start - 1].replace(/^'/, "")) : undefined,
  );
  if (decisions.includes(-1)) return;
  batch.header = header.slice(0, start - 1);
  for (const [place, row] of rows.entries())
    Object.assign(row, { cells: row.cells.slice(0, start - 1), decision: decisions[place] });
}
