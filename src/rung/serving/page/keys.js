// From the keyboard to the state. The keys of a case work whatever has the focus.

import { isTyping, pressed, repeated } from "./deciding.js";
import { byId } from "./dom.js";
import { undone } from "./history.js";
import { change, current } from "./store.js";
import { toggle } from "./viewer.js";

/** By shares of the window. @type {Record<string, number>} */
const SCROLLS = { ArrowDown: 0.08, ArrowUp: -0.08, PageDown: 0.7, PageUp: -0.7, " ": 0.7 };

/** @param {KeyboardEvent} event @param {HTMLElement} target */
function stepKey({ key, shiftKey, repeat }, target) {
  const hasOwnUndo = target.matches("input:not(#typed, [type=range]), textarea");
  if (!/^[yz]$/i.test(key) || hasOwnUndo) return false;
  if (!repeat) change(/y/i.test(key) || shiftKey ? repeated : undone);
  return true;
}

/** Whether the element with the focus has its own use for the key. @param {string} key @param {HTMLElement} target */
function isOwn(key, target) {
  const isTyped = Boolean(current().open?.typed);
  if (target.matches("select")) return true;
  if (key.startsWith("Arrow")) return target.matches(".frame, [type=range]");
  // With a grade typed, Enter confirms it and nothing else.
  if (key === "Enter" || key === " ") return !isTyped && target.matches("button:not(#confirm), summary");
  return target.id === "typed" && (isTyping(current(), key) || (isTyped && key === "Backspace"));
}

/** @param {number} share @param {HTMLElement} target */
function scroll(share, target) {
  const part = target.closest("#verdict") ?? byId("evidence");
  (part.scrollHeight > part.clientHeight ? part : byId("case-body")).scrollBy(0, share * innerHeight);
}

/** @param {KeyboardEvent} event @param {HTMLElement} target */
function caseKey({ key, repeat }, target) {
  if (isOwn(key, target)) return repeat && (key === "Enter" || key === " ");
  const next = pressed(current(), key, repeat);
  if (next) change(() => next);
  else if (/^[hz]$/i.test(key)) toggle(/h/i.test(key) ? "fade" : "zoom");
  else if (key in SCROLLS) scroll(SCROLLS[key], target);
  else return false;
  return true;
}

export function startKeys() {
  document.onkeydown = (event) => {
    const { target, ctrlKey, metaKey, altKey } = event;
    if (altKey || event.isComposing || !(target instanceof HTMLElement) || target.closest("#unlock")) return;
    const isUsed = ctrlKey || metaKey ? stepKey(event, target) : current().open && caseKey(event, target);
    if (isUsed) event.preventDefault();
  };
}
