// The open case: its one pending grade, and what each key and button does.

import { decisionKey, errorOf, gradeOf, gradesOf, located, nameOf, resultOf, trusted } from "./cases.js";
import { done, edit, redone } from "./history.js";
import { rowId } from "./matching.js";
import { hasSeveral, imageColumns, levelKeys, levelNamed, targetsOf } from "./model.js";

/** @param {Row} row @returns {Stop} */
const stopOf = ({ id, key }) => ({ id, key });

/** @param {State} state @param {Partial<Open>} changes @returns {State} */
const changed = (state, changes) => (state.open ? { ...state, open: { ...state.open, ...changes } } : state);

/** @param {State} state @param {readonly Row[]} rows @param {Row} row @returns {State} */
export function opened(state, rows, row) {
  const place = rows.findIndex((each) => each.id === row.id);
  return { ...state, open: { tour: rows.map(stopOf), place, target: 0, typed: "", seen: "" } };
}

/** @param {State} state @returns {State} */
export const closed = (state) => (state.open ? { ...state, open: undefined } : state);

/** @param {State} state */
export function openCase(state) {
  const { open } = state;
  const found = open && located(state, open.tour[open.place]);
  return found && { ...found, ...open, levels: targetsOf(state.model)[open.target].levels };
}

/** The photographs of these inputs are now on the screen. @param {State} state @param {string} inputs */
export const seen = (state, inputs) =>
  openCase(state)?.row.inputs === inputs && state.open?.seen !== inputs
    ? changed(state, { seen: inputs })
    : state;

/** Whether all that there is to judge is on the screen. @param {State} state */
export function isInView(state) {
  const now = openCase(state);
  if (!now || !imageColumns(state.model).some((name) => now.row.values[name])) return Boolean(now);
  return now.seen === now.row.inputs && Boolean(resultOf(state, now.row)) && !errorOf(state, now.row);
}

/** What Enter and Confirm record: what is typed, or else the person's grade, or else the model's. @param {State} state @returns {Grade} */
export function pendingOf(state) {
  const now = openCase(state);
  if (!now || !isInView(state)) return null;
  if (!now.typed.trim())
    return gradeOf(state, now.row, now.target) ?? trusted(state, now.row, now.target)?.level ?? null;
  const level = levelNamed(now.levels, now.typed);
  return level < 0 ? null : level;
}

/** @param {State} state @param {string} typed */
export const withTyped = (state, typed) => changed(state, { typed });

/** @param {State} state @param {number} target */
export const turned = (state, target) => changed(state, { target, typed: "" });

/** Rows that have gone meanwhile are passed over. @param {State} state @param {number} by 1 or -1. */
export function stepped(state, by) {
  const { tour = [], place = 0 } = state.open ?? {};
  for (let next = place + by; tour[next]; next += by) {
    if (located(state, tour[next])) return changed(state, { place: next, target: 0, typed: "", seen: "" });
  }
  return state;
}

/** @param {State} state @param {Grade} level */
function recorded(state, level) {
  const now = openCase(state);
  if (!now) return state;
  const { row, target } = now;
  const before = gradeOf(state, row, target);
  if (before === level) return withTyped(state, "");
  const key = decisionKey(row, target);
  const earlier = [...(state.decisions.get(key)?.was ?? []), before, row.recorded[target]];
  const was = [...new Set(earlier)].filter((each) => each !== null);
  // The person has seen the name beside the photograph, so later files do not part them.
  const pins = row.matches.map(({ slot }) =>
    edit(state, "choices", slot.key, row.photos[slot.column]?.digest),
  );
  const edits = [edit(state, "decisions", key, { level, was }), ...(level === null ? [] : pins)];
  return withTyped(
    done(state, {
      edits,
      name: `the grade of ${nameOf(row)}`,
      stop: stopOf(row),
      target,
      goesOn: level !== null,
    }),
    "",
  );
}

/** Record a grade, and go on to the next target or case. @param {State} state @param {Grade} level */
export function decided(state, level) {
  if (level === null || !state.open || !isInView(state)) return state;
  return onward(recorded(state, level));
}

/** @param {State} state */
function onward(state) {
  const target = state.open?.target ?? 0;
  return target < targetsOf(state.model).length - 1 ? turned(state, target + 1) : stepped(state, 1);
}

/** A grade that is redone goes on as it did, or the next key would replace it. @param {State} state */
export const repeated = (state) => (state.future.at(-1)?.goesOn ? onward(redone(state)) : redone(state));

/** What is typed is not dropped unseen: it is confirmed or deleted first. @param {State} state @param {(state: State) => State} move */
export const unlessTyping = (state, move) => (state.open?.typed ? state : move(state));

/** @param {State} state */
export const confirmed = (state) => decided(state, pendingOf(state));

/** Right after a slip, the grade to take back is that of the target or the case before. @param {State} state */
export function takenBack(state) {
  const now = openCase(state);
  if (!now) return state;
  const latest = (/** @type {Grade[]} */ grades) => grades.findLastIndex((each) => each !== null);
  const own = latest(gradesOf(state, now.row).slice(0, now.target + 1));
  if (own >= 0) return recorded(turned(state, own), null);
  const back = stepped(state, -1);
  const before = back === state || now.target > 0 ? undefined : openCase(back);
  const target = before ? latest(gradesOf(back, before.row)) : -1;
  return target < 0 ? state : recorded(turned(back, target), null);
}

/** Whether a key adds to a typed grade. A shortcut that begins no level does not. @param {State} state @param {string} key */
export function isTyping(state, key) {
  const now = openCase(state);
  if (!now || key.length !== 1 || levelKeys(now.levels)) return false;
  const begins = now.levels.some((each) =>
    String(each)
      .toLowerCase()
      .startsWith((now.typed + key).toLowerCase()),
  );
  return begins || !/[thz ]/i.test(key);
}

/** The state after a key, or undefined if the key means nothing here. @param {State} state @param {string} key @param {boolean} isHeld */
export function pressed(state, key, isHeld) {
  const now = openCase(state);
  if (!now) return undefined;
  if (isTyping(state, key)) return withTyped(state, now.typed + key);
  if (key === "Backspace" && now.typed) return withTyped(state, now.typed.slice(0, -1));
  if (key === "ArrowRight" || key === "ArrowLeft")
    return now.typed ? undefined : stepped(state, key === "ArrowLeft" ? -1 : 1);
  if (/^t$/i.test(key) && hasSeveral(state.model))
    return now.typed ? state : turned(state, (now.target + 1) % targetsOf(state.model).length);
  const level = levelKeys(now.levels)?.indexOf(key) ?? -1;
  const isErasing = key === "Backspace" || (key === "Delete" && !now.typed);
  if (level < 0 && key !== "Enter" && !isErasing) return undefined;
  // A key that is held down must not grade or erase a run of cases unseen.
  if (isHeld) return state;
  if (isErasing) return takenBack(state);
  return level < 0 ? confirmed(state) : decided(state, level);
}

/**
 * Say which photograph a cell means, or that it is none of those offered.
 * @param {State} state @param {Row} row @param {Match} match @param {Photo | undefined} photo
 */
export function chosen(state, row, match, photo) {
  const choice = photo?.digest ?? ["not", ...match.namesakes.map((each) => each.digest)].join(" ");
  const own = match.slots.filter((slot) => rowId(slot.list, slot.row) === row.id);
  const edits = own.map((slot) => edit(state, "choices", slot.key, choice));
  return done(state, { edits, name: `the photograph of ${nameOf(row)}`, stop: stopOf(row) });
}

/** Take the open case out of its batch. @param {State} state */
export function removed(state) {
  const now = openCase(state);
  if (!now) return state;
  const moved = [stepped(state, 1), stepped(state, -1)].find((each) => each !== state) ?? closed(state);
  const edits = [edit(state, "removed", now.row.id, true)];
  return done(moved, { edits, name: `removing ${nameOf(now.row)}`, stop: stopOf(now.row) });
}
