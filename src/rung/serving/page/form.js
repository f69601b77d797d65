// The form, for one case at a time.

import { batchesOf, resultOf } from "./cases.js";
import { changesBetween } from "./changes.js";
import { opened } from "./deciding.js";
import { button, byId, make, refill } from "./dom.js";
import { remarked, withEntry } from "./files.js";
import { arrivalOf } from "./intake.js";
import { change, current, watch } from "./store.js";
import { verdictOf } from "./verdict.js";
import { reasonOf } from "./words.js";

/** @type {(HTMLInputElement | HTMLTextAreaElement)[]} */
const fields = [];
/** The row that the form was filled from. @type {Row | undefined} */
let origin;
let shownTarget = 0;

/**
 * Every field but a file's is plain text, which the server reads as it reads a file's cell.
 * A browser's own fields for numbers, dates and choices change what was typed.
 * @param {Column} column @param {number} place
 */
function labelFor(column, place) {
  const isLong = column.kind === "text" || column.kind === "vector";
  const field = isLong
    ? make("textarea", { rows: current().model.kind === "text" ? 8 : 3, dir: "auto" })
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
  for (const [place, { name }] of current().model.columns.entries()) {
    const photo = row?.photos[name];
    byId(`kept-${place}`)?.replaceChildren(photo ? `${photo.path} is used, unless you choose another.` : "");
  }
}

/** @param {Row} row */
export function fillForm(row) {
  for (const [place, { name, kind }] of current().model.columns.entries()) {
    fields[place].value = kind === "image" ? "" : String(row.values[name] ?? "");
  }
  keep(row);
  byId("one", HTMLDetailsElement).open = true;
  fields[0].focus();
}

/** @returns {Promise<Entry>} */
async function entryOfForm() {
  /** @type {Entry} */
  const entry = { id: `form ${Math.random()}`, values: {}, photos: {} };
  for (const [place, { name, kind }] of current().model.columns.entries()) {
    const field = fields[place];
    const file = field instanceof HTMLInputElement && field.files?.[0];
    const photo = file ? await arrivalOf({ file, path: file.name }, []) : origin?.photos[name];
    if (photo) entry.photos[name] = photo;
    // A number from a file stays one, since 1.234 as a text could be read in two ways.
    const before = origin?.values[name] ?? null;
    const isKept = kind === "image" || field.value === String(before ?? "");
    entry.values[name] = photo?.path ?? (isKept ? before : field.value || null);
  }
  return entry;
}

/** @param {SubmitEvent} event */
function submit(event) {
  event.preventDefault();
  entryOfForm().then(
    (entry) => change(withEntry, entry),
    (error) => change(remarked, reasonOf(error)),
  );
}

/** @param {State} state */
function draw(state) {
  const rows = batchesOf(state).find((each) => each.kind === "form")?.rows ?? [];
  const row = rows.at(-1);
  const result = row && resultOf(state, row);
  const turn = (/** @type {number} */ target) => {
    shownTarget = target;
    draw(current());
  };
  const isNew = refill(byId("latest"), [row?.id, result, shownTarget], () => {
    if (!row) return [];
    const closer = button("open-latest", "link", () => change(opened, rows, row), "Look closely, and decide");
    return [
      changesBetween(state, rows.at(-2), row),
      ...verdictOf(state, row, result, shownTarget, turn),
      closer,
    ];
  });
  if (isNew && result) byId("latest").querySelector(".grade")?.scrollIntoView({ block: "nearest" });
}

export function startForm() {
  const { kind, columns } = current().model;
  byId("one").hidden = kind === "image";
  byId("fields").replaceChildren(...(kind === "image" ? [] : columns.map(labelFor)));
  byId("form").onsubmit = submit;
  byId("form").onreset = () => keep(undefined);
  watch(draw);
}
