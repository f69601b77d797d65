// The browser keeps the person's grades past the closing of the tab. Their keys are hashes, and show no input.

import { byId } from "./dom.js";
import { remarked } from "./files.js";
import { forgotten, recalled } from "./history.js";
import { targetsOf } from "./model.js";
import { change, current, watch } from "./store.js";
import { keyOf } from "./values.js";
import { counted } from "./words.js";

const PARTS = /** @type {const} */ (["decisions", "choices"]);
const CANNOT_KEEP = "This browser cannot keep your grades, so download them before you close the page.";

/** Grades outlast a new model of the same scales. @param {string} part */
function prefixOf(part) {
  const scales = targetsOf(current().model).map(({ target, levels }) => [target, levels]);
  return `rung ${keyOf(scales)} ${part} `;
}

/** @param {[name: string, text: string | null][]} items @returns {Edit[]} */
const editsOf = (items) =>
  PARTS.flatMap((part) => {
    const prefix = prefixOf(part);
    return items
      .filter(([name]) => name.startsWith(prefix))
      .map(([name, text]) => ({
        part,
        key: name.slice(prefix.length),
        before: undefined,
        after: text ? JSON.parse(text) : undefined,
      }));
  });

/** One item for each grade, so that two tabs do not write over each other. @param {State} state @param {State} before */
function keep(state, before) {
  for (const part of PARTS.filter((each) => state[each] !== before[each])) {
    const prefix = prefixOf(part);
    for (const key of before[part].keys()) if (!state[part].has(key)) localStorage.removeItem(prefix + key);
    for (const [key, value] of state[part]) {
      // The form's cases are gone with the tab.
      if (value !== before[part].get(key) && !key.startsWith("form "))
        localStorage.setItem(prefix + key, JSON.stringify(value));
    }
  }
}

/** @param {() => void} work A browser may have its storage full, or turned off. */
function trying(work) {
  try {
    work();
  } catch {
    queueMicrotask(() => change(remarked, CANNOT_KEEP));
  }
}

export function startMemory() {
  trying(() => change(recalled, editsOf(Object.entries(localStorage))));
  window.onstorage = ({ key, newValue }) => change(recalled, editsOf([[key ?? "", newValue]]));
  byId("forget").onclick = () => {
    if (confirm("Forget every grade that you have given here? Those in your downloads stay there."))
      change(forgotten);
  };
  watch((state, before) => {
    // What another tab wrote is stored already.
    if (state.past !== before.past) trying(() => keep(state, before));
    const count = [...state.decisions.values()].filter((each) => each.level !== null).length;
    byId("kept").hidden = !state.decisions.size && !state.choices.size;
    byId("kept-count").textContent =
      `This browser keeps ${counted(count, "grade")} of yours, but no names or inputs.`;
  });
}
