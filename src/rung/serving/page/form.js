// The form, for one case at a time.

import { button, byId, fill, make } from "./dom.js";
import { gradeWaiting } from "./grading.js";
import { batchOf, changed, state, watch } from "./state.js";
import { changesBetween, verdictOf } from "./verdict.js";

/** @type {(HTMLInputElement | HTMLTextAreaElement)[]} */
let fields = [];
/** The row that the form was filled from. @type {Row | undefined} */
let origin;
/** @type {unknown} */
let drawn;

/**
 * Every field but a file's is plain text, which the server reads as it reads a file's cell.
 * A browser's own fields for numbers, dates and choices change what was typed.
 * @param {Column} column @param {number} place
 */
function labelFor(column, place) {
  const isLong = column.kind === "text" || column.kind === "vector";
  const field = isLong
    ? make("textarea", { rows: state.model.kind === "text" ? 8 : 3, dir: "auto" })
    : make("input", { autocomplete: "off" });
  const label = make(
    "label",
    isLong || column.kind === "image" ? "wide" : "",
    make("span", "", column.name),
    field,
  );
  if (column.kind === "category") {
    label.append(
      make("datalist", { id: `choices-${place}` }, ...(column.values ?? []).map((each) => new Option(each))),
    );
    field.setAttribute("list", `choices-${place}`);
  } else if (column.kind === "image") {
    field.setAttribute("type", "file");
    label.append(make("span", { id: `kept-${place}`, className: "quiet" }));
  }
  field.placeholder =
    column.kind === "number"
      ? `typically ${column.typical}`
      : column.kind === "date"
        ? "such as 2024-03-31"
        : "";
  fields.push(field);
  return label;
}

/** @param {Row | undefined} row */
function keep(row) {
  origin = row;
  for (const [place, { name }] of state.model.columns.entries()) {
    const photo = row?.photos[name];
    byId(`kept-${place}`)?.replaceChildren(photo ? `${photo.path} is used, unless you choose another.` : "");
  }
}

/** @param {Row} row */
export function fillForm(row) {
  for (const [place, { name, kind }] of state.model.columns.entries()) {
    fields[place].value = kind === "image" ? "" : String(row.values[name] ?? "");
  }
  keep(row);
  byId("one", HTMLDetailsElement).open = true;
  fields[0].focus();
}

/** @param {number} number @returns {Row} */
function rowOfForm(number) {
  /** @type {Row} */
  const row = { number, cells: [], values: {}, photos: {}, fault: "" };
  for (const [place, { name, kind }] of state.model.columns.entries()) {
    const field = fields[place];
    const file = field instanceof HTMLInputElement && field.files?.[0];
    const photo = file ? { file, path: file.name } : origin?.photos[name];
    if (photo) row.photos[name] = photo;
    // A number from a file stays one, since 1.234 as a text could be read in two ways.
    const before = origin?.values[name] ?? null;
    const isKept = kind === "image" || field.value === String(before ?? "");
    row.values[name] = photo?.path ?? (isKept ? before : field.value || null);
    row.cells.push(String(row.values[name] ?? "").replace(/^data:.*/s, kind === "image" ? "(image)" : "$&"));
  }
  return row;
}

/** @param {Row} one @param {Row} other */
const areAlike = (one, other) =>
  state.model.columns.every(
    ({ name }) =>
      one.values[name] === other.values[name] && one.photos[name]?.file === other.photos[name]?.file,
  );

/** @param {SubmitEvent} event */
function submit(event) {
  event.preventDefault();
  const batch = batchOf("form");
  const [row, last] = [rowOfForm(batch.rows.length + 1), batch.rows.at(-1)];
  if (!last || !areAlike(row, last)) batch.rows.push(row); // So a double click grades once.
  batch.isStopped = false;
  state.shown ??= batch;
  changed();
  gradeWaiting();
}

/** @param {(batch: Batch, row: Row) => void} open */
function draw(open) {
  const batch = state.batches.find((each) => each.kind === "form");
  const row = batch?.rows.at(-1);
  if (drawn === (row?.result ?? row)) return;
  drawn = row?.result ?? row;
  if (!batch || !row) return fill(byId("latest"));
  const closer = button("open-latest", "link", () => open(batch, row), "Look closely, and decide");
  fill(byId("latest"), changesBetween(batch, batch.rows.at(-2), row), ...verdictOf(row, row.result), closer);
}

/** @param {(batch: Batch, row: Row) => void} open */
export function startForm(open) {
  byId("one").hidden = state.model.kind === "image";
  fields = [];
  byId("fields").replaceChildren(...(state.model.kind === "image" ? [] : state.model.columns.map(labelFor)));
  byId("form").onsubmit = submit;
  byId("form").onreset = () => keep(undefined);
  watch(() => draw(open));
}
