// One result, in plain words.

import { make } from "./dom.js";
import { chancesOf, changed, errorOf, isReferred, isStrange, nameOf, placeOf, state } from "./state.js";
import { hasSeveral, resultFor, shownTarget, showTarget, targets } from "./targets.js";
import { percent, shortened } from "./words.js";

const MOST_BARS = 16;
const REASON = /(.*?) \(([+-])(\d+\.\d\d)\)(?:; |$)/gs;

/** @param {Level | null} level */
export const gradeName = (level) => (typeof level === "number" ? `Grade ${level}` : String(level));

/** @param {string} text */
const quiet = (text) => make("p", "quiet", text);

/** @param {Result} result */
function bars(result) {
  const [shares, chosen] = [chancesOf(result), placeOf(result.prediction)];
  const first = Math.max(0, Math.min(chosen - MOST_BARS / 2, shares.length - MOST_BARS));
  const cells = shares.slice(first, first + MOST_BARS).flatMap((share, offset) => {
    const place = first + offset;
    const isInside = "lower" in result && placeOf(result.lower) <= place && place <= placeOf(result.upper);
    const mark = place === chosen ? "chosen" : isInside ? "inside" : "";
    const bar = make("div", `fill ${mark}`);
    bar.style.width = `${100 * share}%`;
    return [
      make("span", mark, String(state.model.levels[place])),
      make("div", "track", bar),
      make("span", `share ${mark}`, percent(share)),
    ];
  });
  const tallest = shares.indexOf(Math.max(...shares));
  const why = `The tallest bar is ${state.model.levels[tallest]}, but the grade weighs all the bars: it is the one that does the least harm if the truth lies elsewhere.`;
  return [
    make("h3", "", "The chance of each level"),
    make("div", "levels", ...cells),
    tallest !== chosen && quiet(why),
  ];
}

/** @param {Result} result */
function interval({ lower, upper }) {
  if (lower === undefined) return null;
  const span = lower === upper ? `Likely ${lower}.` : `Likely between ${lower} and ${upper}.`;
  return make(
    "p",
    "interval",
    make("b", "", span),
    ` Such a range holds the true level in about ${Math.round(100 * Number(state.model.coverage))} of 100 cases.`,
  );
}

function referral() {
  const { at_least, at_most, condition, sensitivity } = /** @type {NonNullable<Model["referral"]>} */ (
    state.model.referral
  );
  const cases = condition ?? (at_most === undefined ? `${at_least} or higher` : `${at_most} or lower`);
  const why = `it may be ${cases}. To catch ${Math.round(100 * sensitivity)} in 100 of those, the model also refers some where that is unlikely.`;
  return make("p", "refer", make("b", "", "Refer: "), why);
}

/** @param {string | undefined} text */
function reasons(text) {
  if (!text) return [];
  const items = [...text.matchAll(REASON)].map(([, what, sign, size]) =>
    make(
      "li",
      "",
      make("span", { dir: "auto" }, what),
      make("b", "", `${sign === "+" ? "▲ raises" : "▼ lowers"} by ${size}`),
    ),
  );
  const unit = typeof state.model.levels[0] === "number" ? "one point of the grade" : "one step on the scale";
  return [
    make("h3", "", "Reasons"),
    make("ul", "reasons", ...items),
    quiet(`A size of 1 is ${unit}. These say what the model reacts to, and prove no cause.`),
  ];
}

/** A button for each of several targets, with its grade. @param {Row} row */
function targetButtons(row) {
  const { result } = row;
  const buttons = targets().map(({ target }, place) => {
    const grade = result && !result.review && !errorOf(row) ? `: ${resultFor(result, place).prediction}` : "";
    const onclick = () => {
      showTarget(place);
      changed();
    };
    const ariaPressed = String(place === shownTarget());
    return make("button", { type: "button", className: "plain", ariaPressed, onclick }, target + grade);
  });
  return make("div", "bar targets", ...buttons);
}

/** @param {Row} row @param {Result | undefined} result The row's own, or one with its reasons. */
export const verdictOf = (row, result) => [hasSeveral() && targetButtons(row), ...ofShownTarget(row, result)];

/** @param {Row} row @param {Result | undefined} result */
function ofShownTarget(row, result) {
  if (errorOf(row)) return [make("p", "grade withheld", "No grade"), make("p", "problem", errorOf(row))];
  if (!result) return [quiet("Not graded yet.")];
  const notes = (row.warnings ?? []).map((each) => make("p", "note", each));
  const facts = [interval(result), ...bars(result), ...reasons(result.reasons)];
  if (!result.review)
    return [
      make("p", "grade", gradeName(result.prediction)),
      isReferred(row) && referral(),
      ...notes,
      ...facts,
    ];
  const guess = make(
    "details",
    "",
    make("summary", "", "The model's guess"),
    quiet(`${gradeName(result.prediction)}${isStrange(row) ? ", which cannot be trusted here" : ""}.`),
    ...facts,
  );
  const why = make("p", "review", make("b", "", "A person should look: "), `${result.review}.`);
  return [make("p", "grade withheld", "Needs review"), why, isReferred(row) && referral(), ...notes, guess];
}

/** @param {Row} row */
const outcomeOf = (row) =>
  errorOf(row) ? "no grade" : row.result?.review ? "needs review" : String(row.result?.prediction);

/** What differs between two cases of the form. @param {Batch} batch @param {Row | undefined} before @param {Row} now */
export function changesBetween(batch, before, now) {
  if (!before?.result || !now.result) return null;
  const shown = (/** @type {string} */ cell) => shortened(cell, 60) || "(empty)";
  const items = batch.header.flatMap((name, place) => {
    let [old, fresh] = [before.cells[place], now.cells[place]];
    if (old === fresh) return [];
    // Of a long text, show where the two begin to differ.
    const same = [...old].findIndex((letter, at) => letter !== fresh[at]);
    const start = (same < 0 ? old.length : same) - 20;
    if (start > 0) [old, fresh] = [`…${old.slice(start)}`, `…${fresh.slice(start)}`];
    return [make("li", "", `${name}: ${shown(old)} → ${shown(fresh)}`)];
  });
  const [first, second] = [outcomeOf(before), outcomeOf(now)];
  const outcome =
    first === second ? `The result stays: ${first}.` : `The result goes from ${first} to ${second}.`;
  return make(
    "div",
    "note",
    make("b", "", `Changed from ${nameOf(batch, before)}`),
    make("ul", "changes", ...items),
    outcome,
  );
}
