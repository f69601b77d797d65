// The table of results, with its search, filters and pages.

import { errorOf, gradeOf, nameOf, resultOf, shownBatch, trusted } from "./cases.js";
import { opened } from "./deciding.js";
import { button, byId, fill, imageOf, make } from "./dom.js";
import { hasSeveral, targetsOf } from "./model.js";
import {
  doubtOf,
  FILTERS,
  headingsOf,
  listedRows,
  MOST_COLUMNS,
  ownColumns,
  viewed,
  viewOf,
} from "./ordering.js";
import { change, current, watch } from "./store.js";
import { counted, shortened } from "./words.js";

/** @typedef {import("./ordering.js").Heading} Heading */

const PAGE_ROWS = 50;
/** @type {WeakMap<File, HTMLImageElement>} */
const thumbnails = new WeakMap();

/** @param {Row} row @param {Set<File>} used An element can be in one place only. */
function thumbnail(row, used) {
  const file = Object.values(row.photos)[0]?.file;
  if (!file) return false;
  const image = (!used.has(file) && thumbnails.get(file)) || imageOf(file);
  thumbnails.set(file, image);
  used.add(file);
  return image;
}

/** @param {State} state @param {number} target @param {number | null | undefined} level */
const levelName = (state, target, level) => String(targetsOf(state.model)[target].levels[level ?? -1] ?? "");

/** @param {State} state @param {Row} row @param {number} target */
function modelCell(state, row, target) {
  const grade = make("b", "", `${levelName(state, target, trusted(state, row, target)?.level)} `);
  const result = resultOf(state, row);
  if (target > 0) return [grade];
  if (errorOf(state, row))
    return [make("span", { className: "problem", title: errorOf(state, row) }, "No grade")];
  if (!result) return [make("span", "quiet", "waiting")];
  return [
    result.review ? make("span", { className: "review", title: result.review }, "Needs review") : grade,
    result.refer && make("span", "refer", hasSeveral(state.model) ? "Refer the case" : "Refer"),
  ];
}

/** @param {State} state @param {Row} row @param {Heading} heading @param {Set<File>} used @returns {import("./dom.js").Child[]} */
function cellOf(state, row, { kind, place }, used) {
  switch (kind) {
    case "number":
      return [String(row.number)];
    case "name":
      return [thumbnail(row, used), make("button", { id: `open-${row.id}`, className: "link" }, nameOf(row))];
    case "model":
      return modelCell(state, row, place);
    case "person":
      return [levelName(state, place, gradeOf(state, row, place))];
    case "doubt":
      return [doubtOf(state, row)?.toFixed(2)];
    default:
      return [shortened(row.cells[place], 120)];
  }
}

/** @param {Partial<View>} changes */
function look(changes) {
  const batch = shownBatch(current());
  if (batch) change(viewed, batch, changes);
}

/** @param {State} state @param {Batch} batch */
function drawFilters(state, batch) {
  const names = Object.keys(FILTERS).filter((name) => name !== "Refer" || state.model.referral);
  const buttons = names.map((name, place) => {
    const count = batch.rows.filter((row) => FILTERS[name](state, row)).length.toLocaleString("en");
    const choice = button(`filter-${place}`, "plain", () => look({ filter: name }), `${name} (${count})`);
    choice.ariaPressed = String(viewOf(state, batch).filter === name);
    return choice;
  });
  fill(byId("filters"), ...buttons);
}

/** @param {View} view @param {Heading[]} headings */
function drawHeadings(view, headings) {
  const cells = headings.map(({ title, kind }, place) => {
    const isSorted = view.sorted === place;
    const firstSign = ["model", "person", "doubt"].includes(kind) ? -1 : 1;
    const sort = () => look({ sorted: place, sign: isSorted ? -view.sign : firstSign });
    const ariaSort = isSorted ? (view.sign > 0 ? "ascending" : "descending") : null;
    return make("th", { scope: "col", ariaSort }, button(`sort-${place}`, "link", sort, title));
  });
  fill(byId("headings"), ...cells);
}

/** @param {State} state */
function draw(state) {
  const batch = shownBatch(state);
  byId("listing").hidden = !batch?.rows.length;
  if (!batch || state.open) return;
  const view = viewOf(state, batch);
  const headings = headingsOf(state, batch);
  const listed = listedRows(state, batch);
  const field = byId("search", HTMLInputElement);
  if (field.value !== view.search) field.value = view.search;
  const pages = Math.max(Math.ceil(listed.length / PAGE_ROWS), 1);
  const page = Math.min(view.page, pages - 1);
  const start = page * PAGE_ROWS;
  const used = new Set();
  const lines = listed.slice(start, start + PAGE_ROWS).map((row) => {
    const cells = headings.map((each) => make("td", { dir: "auto" }, ...cellOf(state, row, each, used)));
    return make("tr", { onclick: () => change(opened, listed, row) }, ...cells);
  });
  drawFilters(state, batch);
  drawHeadings(view, headings);
  fill(byId("rows"), ...lines);
  const span = `${start + 1} to ${start + lines.length} of ${listed.length.toLocaleString("en")}`;
  const unlisted = ownColumns(batch).length - MOST_COLUMNS;
  const further = unlisted > 0 ? ` Open a row for ${counted(unlisted, "further column")}.` : "";
  byId("shown").textContent = lines.length
    ? `${span}. Doubt is how many levels the model expects to be off by.${further}`
    : "No row fits.";
  for (const [id, next] of Object.entries({ earlier: page - 1, later: page + 1 })) {
    Object.assign(byId(id), {
      hidden: pages === 1,
      disabled: next < 0 || next >= pages,
      onclick: () => look({ page: next }),
    });
  }
}

/** Turn to a row's page, and give it the focus. @param {string} id */
export function returnTo(id) {
  const batch = shownBatch(current());
  const place = batch ? listedRows(current(), batch).findIndex((each) => each.id === id) : -1;
  if (place >= 0) look({ page: Math.floor(place / PAGE_ROWS) });
  byId(place >= 0 ? `open-${id}` : "search").focus();
}

export function startListing() {
  const field = byId("search", HTMLInputElement);
  field.oninput = () => look({ search: field.value });
  watch(draw);
}
