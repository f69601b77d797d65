// The one place where the page's state is replaced.

/** @type {State} */
let state;
/** @type {((state: State, before: State) => void)[]} */
const watchers = [];

export const current = () => state;

/** @param {(state: State, before: State) => void} watcher Called after every change. */
export const watch = (watcher) => watchers.push(watcher);

/**
 * @template {unknown[]} A
 * @param {(state: State, ...given: A) => State} event A pure function.
 * @param {A} given
 */
export function change(event, ...given) {
  const before = state;
  state = event(before, ...given);
  if (state !== before) for (const watcher of watchers) watcher(state, before);
}
