// The person's work changes only by steps, and each can be undone and redone.

import { located } from "./cases.js";
import { grouped, withEntries } from "./values.js";

/** @param {State} state @param {readonly Edit[]} edits @param {"before" | "after"} side @returns {State} */
function applied(state, edits, side) {
  const parts = [...grouped(edits, (each) => each.part)].map(([part, own]) => {
    const entries = /** @type {ReadonlyMap<string, unknown>} */ (state[part]);
    return [
      part,
      withEntries(
        entries,
        own.map((each) => [each.key, each[side]]),
      ),
    ];
  });
  return { ...state, ...Object.fromEntries(parts) };
}

/** @param {State} state @param {keyof Work} part @param {string} key @param {unknown} after @returns {Edit} */
export const edit = (state, part, key, after) => ({ part, key, before: state[part].get(key), after });

/** @param {State} state @param {Step} step @param {"before" | "after"} side @returns {State} */
function taken(state, step, side) {
  const next = applied(state, step.edits, side);
  const batch = step.stop && located(next, step.stop)?.batch.id;
  return batch ? { ...next, unsaved: new Set([...next.unsaved, batch]) } : next;
}

/** @param {State} state @param {Step} step @returns {State} */
export const done = (state, step) => ({
  ...taken(state, step, "after"),
  past: [...state.past, step],
  future: [],
});

/** Nothing changes out of sight: the step's case or batch comes into view. @param {State} state @param {Step} step @returns {State} */
function showing(state, { stop, target = 0 }) {
  const found = stop && located(state, stop);
  if (!stop || !found) return state;
  if (!state.open) return { ...state, shown: found.batch.id };
  const { tour, place } = state.open;
  const known = tour.findIndex((each) => each.id === stop.id);
  const moved = known < 0 ? { tour: tour.toSpliced(place, 0, stop) } : { place: known };
  const seen = known === place ? state.open.seen : "";
  return { ...state, open: { ...state.open, ...moved, target, seen, typed: "" } };
}

/** @param {State} state @returns {State} */
export function undone(state) {
  const step = state.past.at(-1);
  if (!step) return state;
  return showing(
    { ...taken(state, step, "before"), past: state.past.slice(0, -1), future: [...state.future, step] },
    step,
  );
}

/** @param {State} state @returns {State} */
export function redone(state) {
  const step = state.future.at(-1);
  if (!step) return state;
  return showing(
    { ...taken(state, step, "after"), past: [...state.past, step], future: state.future.slice(0, -1) },
    step,
  );
}

/** Work from an earlier day or another tab, which is no step of this one. @param {State} state @param {Edit[]} edits */
export const recalled = (state, edits) => applied(state, edits, "after");

/** @param {State} state */
export function forgotten(state) {
  const parts = /** @type {const} */ (["decisions", "choices"]);
  const edits = parts.flatMap((part) =>
    [...state[part].keys()].map((key) => edit(state, part, key, undefined)),
  );
  return done(state, { edits, name: "forgetting your grades" });
}
