// The table of results: search, filters, sorting and pages.

import { openCase } from "./case.js";
import { button, byId, fill, make } from "./dom.js";
import { errorOf, imageColumns, isReferred, nameOf, state, watch } from "./state.js";
import { decisionsOf, hasSeveral, resultFor, targets } from "./targets.js";
import { shortened } from "./words.js";

const PAGE_ROWS = 50;
const MOST_COLUMNS = 30;
const collator = new Intl.Collator(undefined, { numeric: true, sensitivity: "base" });

/** @type {Record<string, (row: Row) => boolean>} */
const FILTERS = {
  All: () => true,
  Refer: isReferred,
  Review: (row) => Boolean(row.result?.review),
  "No grade": (row) => Boolean(errorOf(row)),
  Undecided: (row) => decisionsOf(row).includes(undefined),
};

/**
 * @typedef {object} Heading
 * @property {string} title
 * @property {(row: Row) => string | number | undefined} key Rows without one come last, either way.
 * @property {(row: Row) => (Node | string | false)[]} cell
 * @property {boolean} [startsHigh]
 */

const freshView = () => ({ filter: "All", search: "", sorted: 0, sign: 1, page: 0 });
/** @type {WeakMap<Batch, ReturnType<typeof freshView>>} */
const views = new WeakMap();
/** @type {WeakMap<File, HTMLImageElement>} */
const thumbnails = new WeakMap();
/** @type {Row[]} */
let listed = [];

/** @param {Batch} batch */
function viewOf(batch) {
  const view = views.get(batch) ?? freshView();
  views.set(batch, view);
  return view;
}

/** @param {Row} row @param {number} place Of the target. */
const trusted = (row, place) =>
  errorOf(row) || !row.result || row.result.review ? undefined : resultFor(row.result, place);

/** Of several targets, the greatest. @param {Row} row */
const doubtOf = (row) =>
  trusted(row, 0) && Math.max(...targets().map((_, place) => Number(trusted(row, place)?.doubt)));

/** @param {Row} row */
function thumbnail(row) {
  const file = Object.values(row.photos)[0]?.file;
  if (!file) return false;
  const image =
    thumbnails.get(file) ??
    make("img", { alt: "", loading: "lazy", decoding: "async", src: URL.createObjectURL(file) });
  image.onload = () => URL.revokeObjectURL(image.src);
  image.onerror = () => image.style.setProperty("visibility", "hidden"); // A browser shows no DICOM or TIFF.
  thumbnails.set(file, image);
  return image;
}

/** @param {Row} row @param {number} place Of the target. */
function gradeCell(row, place) {
  if (place > 0) return [make("b", "", String(trusted(row, place)?.prediction ?? ""))];
  if (errorOf(row)) return [make("span", { className: "problem", title: errorOf(row) }, "No grade")];
  if (!row.result) return [make("span", "quiet", "waiting")];
  const { review, prediction } = resultFor(row.result, place);
  const grade = review
    ? make("span", { className: "review", title: review }, "Needs review")
    : make("b", "", `${prediction} `);
  return [grade, isReferred(row) && make("span", "refer", hasSeveral() ? "Refer the case" : "Refer")];
}

/** @param {string} cell */
const sortable = (cell) =>
  /^[-+]?\d+([.,]\d+)?$/.test(cell) ? Number(cell.replace(",", ".")) : cell || undefined;

/** The model's grade and the person's. @param {Target} target @param {number} place @returns {Heading[]} */
function gradeHeadings({ target, levels }, place) {
  const key = (/** @type {Row} */ row) => {
    const result = trusted(row, place);
    // Ties go by the mean.
    return (
      result && levels.indexOf(/** @type {Level} */ (result.prediction)) + Math.atan(result.expected) / 4
    );
  };
  return [
    { title: hasSeveral() ? target : "Grade", key, cell: (row) => gradeCell(row, place), startsHigh: true },
    {
      title: hasSeveral() ? `Your ${target}` : "Your grade",
      key: (row) => decisionsOf(row)[place],
      cell: (row) => [String(levels[decisionsOf(row)[place] ?? -1] ?? "")],
      startsHigh: true,
    },
  ];
}

/** @param {Batch} batch @returns {Heading[]} */
function headingsOf(batch) {
  const opener = (/** @type {Row} */ row, /** @type {string} */ text) =>
    button(`open-${row.number}`, "link", () => openCase(batch, row, listed), text);
  const own = batch.header.flatMap((title, place) =>
    title === batch.identifier
      ? []
      : [
          {
            title,
            key: (/** @type {Row} */ row) => sortable(row.cells[place]),
            cell: (/** @type {Row} */ row) => [shortened(row.cells[place], 120)],
          },
        ],
  );
  const picture = (/** @type {Row} */ row) => imageColumns().length > 0 && thumbnail(row);
  /** @type {Heading[]} */
  const names = batch.identifier
    ? [
        { title: "Row", key: (row) => row.number, cell: (row) => [String(row.number)] },
        {
          title: batch.identifier,
          key: (row) => nameOf(batch, row),
          cell: (row) => [picture(row), opener(row, nameOf(batch, row))],
        },
      ]
    : [
        {
          title: "Row",
          key: (row) => row.number,
          cell: (row) => [picture(row), opener(row, nameOf(batch, row))],
        },
      ];
  return [
    ...names,
    ...targets().flatMap(gradeHeadings),
    { title: "Doubt", key: doubtOf, cell: (row) => [doubtOf(row)?.toFixed(2) ?? ""], startsHigh: true },
    ...own.slice(0, MOST_COLUMNS),
  ];
}

/** @param {Row[]} rows @param {Heading} heading @param {number} sign */
function sorted(rows, heading, sign) {
  const keyed = rows.map((row) => ({ row, key: heading.key(row) }));
  keyed.sort(({ key: a }, { key: b }) => {
    if (a === undefined || b === undefined) return Number(a === undefined) - Number(b === undefined);
    return (
      sign * (typeof a === "number" && typeof b === "number" ? a - b : collator.compare(String(a), String(b)))
    );
  });
  return keyed.map((each) => each.row);
}

/** @param {Partial<ReturnType<typeof freshView>>} changes */
function change(changes) {
  if (state.shown) Object.assign(viewOf(state.shown), { page: 0 }, changes);
  draw();
}

/** @param {Batch} batch */
function drawFilters(batch) {
  const names = Object.keys(FILTERS).filter((name) => name !== "Refer" || state.model.referral);
  const buttons = names.map((name, place) => {
    const count = batch.rows.filter(FILTERS[name]).length.toLocaleString("en");
    const choice = button(`filter-${place}`, "plain", () => change({ filter: name }), `${name} (${count})`);
    choice.ariaPressed = String(viewOf(batch).filter === name);
    return choice;
  });
  fill(byId("filters"), ...buttons);
}

/** @param {Batch} batch @param {Heading[]} headings */
function drawHeadings(batch, headings) {
  const view = viewOf(batch);
  const cells = headings.map(({ title, startsHigh }, place) => {
    const isSorted = view.sorted === place;
    const sort = () => change({ sorted: place, sign: isSorted ? -view.sign : startsHigh ? -1 : 1 });
    const ariaSort = isSorted ? (view.sign > 0 ? "ascending" : "descending") : null;
    return make("th", { scope: "col", ariaSort }, button(`sort-${place}`, "link", sort, title));
  });
  fill(byId("headings"), ...cells);
}

function draw() {
  const batch = state.shown;
  byId("listing").hidden = !batch?.rows.length;
  if (!batch) return;
  const [view, headings] = [viewOf(batch), headingsOf(batch)];
  const field = byId("search", HTMLInputElement);
  if (field.value !== view.search) field.value = view.search;
  const words = view.search.toLowerCase().split(/\s+/).filter(Boolean);
  const isFound = (/** @type {Row} */ row) =>
    words.every(
      (word) => word === String(row.number) || row.cells.some((cell) => cell.toLowerCase().includes(word)),
    );
  listed = sorted(
    batch.rows.filter(FILTERS[view.filter]).filter(isFound),
    headings[view.sorted] ?? headings[0],
    view.sign,
  );
  const pages = Math.max(Math.ceil(listed.length / PAGE_ROWS), 1);
  view.page = Math.min(view.page, pages - 1);
  const start = view.page * PAGE_ROWS;
  const lines = listed.slice(start, start + PAGE_ROWS).map((row) => {
    const onclick = (/** @type {MouseEvent} */ event) =>
      event.target instanceof HTMLButtonElement || openCase(batch, row, listed);
    return make("tr", { onclick }, ...headings.map((each) => make("td", { dir: "auto" }, ...each.cell(row))));
  });
  drawFilters(batch);
  drawHeadings(batch, headings);
  fill(byId("rows"), ...lines);
  const span = `${start + 1} to ${start + lines.length} of ${listed.length.toLocaleString("en")}`;
  byId("shown").textContent = lines.length
    ? `${span}. Doubt is how many levels the model expects to be off by.`
    : "No row fits.";
  Object.assign(byId("earlier"), {
    hidden: pages === 1,
    disabled: view.page === 0,
    onclick: () => change({ page: view.page - 1 }),
  });
  Object.assign(byId("later"), {
    hidden: pages === 1,
    disabled: view.page === pages - 1,
    onclick: () => change({ page: view.page + 1 }),
  });
}

/** Turn to a row's page, and give it the focus. @param {Row} row */
export function returnTo(row) {
  if (listed.includes(row)) change({ page: Math.floor(listed.indexOf(row) / PAGE_ROWS) });
  byId(listed.includes(row) ? `open-${row.number}` : "search").focus();
}

export function startListing() {
  const field = byId("search", HTMLInputElement);
  field.oninput = () => change({ search: field.value });
  watch(draw);
}
