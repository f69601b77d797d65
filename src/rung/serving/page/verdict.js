// One result, in plain words.

import { errorOf } from "./cases.js";
import { button, make } from "./dom.js";
import { hasSeveral, targetsOf } from "./model.js";
import { percent } from "./words.js";

const MOST_BARS = 16;

/** @param {Level} level */
const gradeName = (level) => (typeof level === "number" ? `Grade ${level}` : String(level));

/** @param {string} text */
const quiet = (text) => make("p", "quiet", text);

/** @param {Verdict} verdict @param {Level[]} levels */
function bars({ chances, level, range }, levels) {
  const first = Math.max(0, Math.min(level - MOST_BARS / 2, chances.length - MOST_BARS));
  const cells = chances.slice(first, first + MOST_BARS).flatMap((share, offset) => {
    const place = first + offset;
    const mark = place === level ? "chosen" : range[0] <= place && place <= range[1] ? "inside" : "";
    const bar = make("div", `fill ${mark}`);
    bar.style.width = `${100 * share}%`;
    return [
      make("span", mark, String(levels[place])),
      make("div", "track", bar),
      make("span", `share ${mark}`, percent(share)),
    ];
  });
  const tallest = chances.indexOf(Math.max(...chances));
  const why = `The tallest bar is ${levels[tallest]}, but the grade weighs all the bars: it is the one that does the least harm if the truth lies elsewhere.`;
  return [
    make("h3", "", "The chance of each level"),
    make("div", "levels", ...cells),
    tallest !== level && quiet(why),
  ];
}

/** @param {Model} model @param {Verdict} verdict @param {Level[]} levels */
function interval({ coverage }, { range }, levels) {
  if (!range.length) return null;
  const [lower, upper] = range.map((each) => levels[each]);
  const span = lower === upper ? `Likely ${lower}.` : `Likely between ${lower} and ${upper}.`;
  const promise = ` Such a range holds the true level in about ${Math.round(100 * Number(coverage))} of 100 cases.`;
  return make("p", "interval", make("b", "", span), promise);
}

/** @param {NonNullable<Model["referral"]>} referral */
function referred({ at_least, at_most, condition, sensitivity }) {
  const cases = condition ?? (at_most === undefined ? `${at_least} or higher` : `${at_most} or lower`);
  const why = `it may be ${cases}. To catch ${Math.round(100 * sensitivity)} in 100 of those, the model also refers some where that is unlikely.`;
  return make("p", "refer", make("b", "", "Refer: "), why);
}

/** @param {Verdict} verdict @param {Level[]} levels */
function reasonsOf({ reasons }, levels) {
  if (!reasons?.length) return [];
  const items = reasons.map(([name, effect]) => {
    const size = `${effect > 0 ? "▲ raises" : "▼ lowers"} by ${Math.abs(effect).toFixed(2)}`;
    return make("li", "", make("span", { dir: "auto" }, name), make("b", "", size));
  });
  const unit = typeof levels[0] === "number" ? "one point of the grade" : "one step on the scale";
  const note = `A size of 1 is ${unit}. These say what the model reacts to, and prove no cause.`;
  return [make("h3", "", "Reasons"), make("ul", "reasons", ...items), quiet(note)];
}

/** `1,130` may mean two numbers, so the one that was used is said. @param {Row} row @param {Result} result */
const readings = ({ values }, { numbers }) =>
  Object.entries(numbers)
    .filter(([name, number]) => typeof values[name] === "string" && Number(values[name]) !== number)
    .map(([name, number]) => `For ${name}, “${values[name]}” was read as ${number}.`);

/**
 * A button for each of several targets, with its grade.
 * @param {Model} model @param {Result | undefined} result @param {number} shown @param {(target: number) => void} turn
 */
function targetButtons(model, result, shown, turn) {
  const buttons = targetsOf(model).map(({ target, levels }, place) => {
    const verdict = result?.review ? undefined : result?.grades[place];
    const choice = button(
      "",
      "plain",
      () => turn(place),
      verdict ? `${target}: ${levels[verdict.level]}` : target,
    );
    return Object.assign(choice, { ariaPressed: String(place === shown) });
  });
  return make("div", "bar targets", ...buttons);
}

/** @param {State} state @param {Row} row @param {Result | undefined} result @param {number} target */
function ofTarget(state, row, result, target) {
  const { model } = state;
  if (errorOf(state, row))
    return [make("p", "grade withheld", "No grade"), make("p", "problem", errorOf(state, row))];
  if (!result) return [quiet("Not graded yet.")];
  const { levels } = targetsOf(model)[target];
  const verdict = result.grades[target];
  const name = gradeName(levels[verdict.level]);
  const notes = [...readings(row, result), ...(result.warnings ?? [])].map((each) => make("p", "note", each));
  const referral = result.refer && model.referral && referred(model.referral);
  const facts = [interval(model, verdict, levels), ...bars(verdict, levels), ...reasonsOf(verdict, levels)];
  if (!result.review) return [make("p", "grade", name), referral, ...notes, ...facts];
  const doubt = result.isStrange ? ", which cannot be trusted here" : "";
  const guess = make(
    "details",
    "",
    make("summary", "", "The model's guess"),
    quiet(`${name}${doubt}.`),
    ...facts,
  );
  const why = make("p", "review", make("b", "", "A person should look: "), `${result.review}.`);
  return [make("p", "grade withheld", "Needs review"), why, referral, ...notes, guess];
}

/** @param {State} state @param {Row} row @param {Result | undefined} result @param {number} target @param {(target: number) => void} turn */
export const verdictOf = (state, row, result, target, turn) => [
  hasSeveral(state.model) && targetButtons(state.model, result, target, turn),
  ...ofTarget(state, row, result, target),
];
