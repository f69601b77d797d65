// What differs between two cases of the form, and between their results.

import { errorOf, nameOf, resultOf, trusted } from "./cases.js";
import { fill, make } from "./dom.js";
import { hasSeveral, targetsOf } from "./model.js";
import { shortened } from "./words.js";

/** @param {State} state @param {Row} row */
function outcomeOf(state, row) {
  if (errorOf(state, row)) return "no grade";
  const grades = targetsOf(state.model).map(({ target, levels }, place) => {
    const level = levels[trusted(state, row, place)?.level ?? -1];
    return hasSeveral(state.model) ? `${target} ${level}` : String(level);
  });
  return resultOf(state, row)?.review ? "needs review" : grades.join(", ");
}

/** @param {Column} column @param {number} place @param {Row} before @param {Row} now */
function changeOf({ name }, place, before, now) {
  const old = before.cells[place];
  const fresh = now.cells[place];
  if (old === fresh)
    return before.photos[name]?.digest !== now.photos[name]?.digest && `${name}: another photograph`;
  // Of a long text, show where the two begin to differ.
  const same = [...old].findIndex((letter, at) => letter !== fresh[at]);
  const start = Math.max((same < 0 ? old.length : same) - 20, 0);
  const shown = (/** @type {string} */ cell) =>
    shortened((start ? "…" : "") + cell.slice(start), 60) || "(empty)";
  return `${name}: ${shown(old)} → ${shown(fresh)}`;
}

/** @param {State} state @param {Row | undefined} before @param {Row} now */
export function changesBetween(state, before, now) {
  if (!before || !resultOf(state, before) || !resultOf(state, now)) return null;
  const changes = state.model.columns.map((column, place) => changeOf(column, place, before, now));
  const first = outcomeOf(state, before);
  const second = outcomeOf(state, now);
  return make(
    "div",
    "note",
    make("b", "", `Changed from ${nameOf(before)}`),
    make("ul", "changes", ...changes.map((each) => each && make("li", "", each))),
    first === second ? `The result stays: ${first}.` : `The result goes from ${first} to ${second}.`,
  );
}

/** @param {State} state @param {Batch} batch @param {Row} row */
export function comparison(state, batch, row) {
  const others =
    batch.kind === "form" ? batch.rows.filter((each) => each !== row && resultOf(state, each)) : [];
  if (!others.length) return null;
  const changes = make("div", "");
  const choice = make("select", "", ...others.map((each) => new Option(nameOf(each))));
  const previous = others.findLastIndex((each) => each.number < row.number);
  choice.selectedIndex = Math.max(previous, 0);
  choice.onchange = () => fill(changes, changesBetween(state, others[choice.selectedIndex], row));
  choice.dispatchEvent(new Event("change"));
  return make("div", "", make("label", "", "Compare with ", choice), changes);
}
