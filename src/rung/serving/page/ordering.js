// Which rows of a batch are listed, and in what order.

import { errorOf, gradeOf, gradesOf, nameOf, resultOf, trusted } from "./cases.js";
import { hasSeveral, targetsOf } from "./model.js";
import { withEntries } from "./values.js";

export const MOST_COLUMNS = 30;
const collator = new Intl.Collator(undefined, { numeric: true, sensitivity: "base" });
/** @type {WeakMap<string[], string>} */
const searched = new WeakMap();

/** @type {Record<string, (state: State, row: Row) => boolean>} */
export const FILTERS = {
  All: () => true,
  Refer: (state, row) => Boolean(resultOf(state, row)?.refer),
  Review: (state, row) => Boolean(resultOf(state, row)?.review),
  "No grade": (state, row) => Boolean(errorOf(state, row)),
  Undecided: (state, row) => gradesOf(state, row).includes(null),
};

/**
 * @typedef {object} Heading
 * @property {string} title
 * @property {"number" | "name" | "model" | "person" | "doubt" | "cell"} kind
 * @property {number} place Of its target or its cell.
 * @property {(row: Row) => string | number | null | undefined} key Rows without one come last, either way.
 */

/** @param {State} state @param {Batch} batch @returns {View} */
export const viewOf = (state, batch) =>
  state.views.get(batch.id) ?? { filter: "All", search: "", sorted: 0, sign: 1, page: 0 };

/** @param {State} state @param {Batch} batch @param {Partial<View>} changes @returns {State} */
export const viewed = (state, batch, changes) => ({
  ...state,
  views: withEntries(state.views, [[batch.id, { ...viewOf(state, batch), page: 0, ...changes }]]),
});

/** Of several targets, the greatest. @param {State} state @param {Row} row */
export function doubtOf(state, row) {
  const grades = trusted(state, row, 0) && resultOf(state, row)?.grades;
  return grades && Math.max(...grades.map((each) => each.doubt));
}

/** The places of the user's columns, but for the name and the grades. @param {Batch} batch */
export const ownColumns = ({ header, identifier, gradeColumns }) =>
  [...header.keys()].filter((place) => header[place] !== identifier && !gradeColumns.includes(header[place]));

/** @param {string} cell */
const sortable = (cell) =>
  /^[-+]?\d+([.,]\d+)?$/.test(cell) ? Number(cell.replace(",", ".")) : cell || undefined;

/** @param {Batch} batch @param {number} place @returns {Heading} */
function cellHeading({ header, days }, place) {
  const title = header[place];
  const isDated = Object.hasOwn(days, title);
  return {
    title,
    kind: "cell",
    place,
    key: (row) => (isDated ? days[title][row.place] : sortable(row.cells[place])),
  };
}

/** The model's grade and the person's. @param {State} state @param {string} name @param {number} place @returns {Heading[]} */
function gradeHeadings(state, name, place) {
  const key = (/** @type {Row} */ row) => {
    const verdict = trusted(state, row, place);
    return verdict && verdict.level + Math.atan(verdict.expected) / 4; // Ties go by the mean.
  };
  const [model, person] = hasSeveral(state.model) ? [name, `Your ${name}`] : ["Grade", "Your grade"];
  return [
    { title: model, kind: "model", place, key },
    { title: person, kind: "person", place, key: (row) => gradeOf(state, row, place) },
  ];
}

/** @param {State} state @param {Batch} batch @returns {Heading[]} */
export function headingsOf(state, batch) {
  const named = batch.identifier ?? (state.model.kind === "image" ? "Photograph" : null);
  /** @type {Heading[]} */
  const names = [{ title: "Row", kind: named ? "number" : "name", place: 0, key: (row) => row.number }];
  if (named) names.push({ title: named, kind: "name", place: 0, key: nameOf });
  return [
    ...names,
    ...targetsOf(state.model).flatMap(({ target }, place) => gradeHeadings(state, target, place)),
    { title: "Doubt", kind: "doubt", place: 0, key: (row) => doubtOf(state, row) },
    ...ownColumns(batch)
      .slice(0, MOST_COLUMNS)
      .map((place) => cellHeading(batch, place)),
  ];
}

/** Without case or accents. @param {string} text */
const folded = (text) => text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase().replaceAll("ß", "ss");

/** @param {Row} row @param {string[]} words */
function isFound(row, words) {
  const text = searched.get(row.cells) ?? folded(row.cells.join("\n"));
  searched.set(row.cells, text);
  return words.every((word) => word === String(row.number) || text.includes(word));
}

/** @param {State} state @param {Batch} batch */
export function listedRows(state, batch) {
  const { filter, search, sorted, sign } = viewOf(state, batch);
  const headings = headingsOf(state, batch);
  const words = folded(search).split(/\s+/).filter(Boolean);
  const keyed = batch.rows
    .filter((row) => FILTERS[filter](state, row) && (!words.length || isFound(row, words)))
    .map((row) => ({ row, key: (headings[sorted] ?? headings[0]).key(row) ?? null }));
  keyed.sort(({ key: a }, { key: b }) => {
    if (a === null || b === null) return Number(a === null) - Number(b === null);
    const areNumbers = typeof a === "number" && typeof b === "number";
    return sign * (areNumbers ? a - b : collator.compare(String(a), String(b)));
  });
  return keyed.map((each) => each.row);
}
