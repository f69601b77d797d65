// The buttons and the field with which the person gives a grade, or undoes a step.

import { gradeOf, resultOf } from "./cases.js";
import {
  confirmed,
  decided,
  isInView,
  openCase,
  pendingOf,
  repeated,
  stepped,
  takenBack,
  withTyped,
} from "./deciding.js";
import { button, byId, make, once, refill } from "./dom.js";
import { undone } from "./history.js";
import { hasSeveral, levelKeys, targetsOf } from "./model.js";
import { change, watch } from "./store.js";

const MOST_BUTTONS = 24;

/** @param {Level[]} levels @param {Grade} own @param {boolean} isEnabled */
function levelButtons(levels, own, isEnabled) {
  const keys = levelKeys(levels);
  return (levels.length > MOST_BUTTONS ? [] : levels.map(String)).map((name, place) => {
    const hint = keys && keys[place] !== name && make("kbd", { ariaHidden: "true" }, keys[place]);
    const choice = button(
      `level-${place}`,
      "plain",
      once(() => change(decided, place)),
      hint,
      name,
    );
    return Object.assign(choice, { ariaPressed: String(own === place), disabled: !isEnabled });
  });
}

/** @param {string} kind @param {Step | undefined} step @param {(state: State) => State} event */
function drawStep(kind, step, event) {
  for (const each of document.querySelectorAll(`button.${kind}`))
    Object.assign(each, { disabled: !step, title: step?.name ?? "", onclick: () => change(event) });
}

/** @param {State} state */
function draw(state) {
  drawStep("undo", state.past.at(-1), undone);
  drawStep("redo", state.future.at(-1), repeated);
  const now = openCase(state);
  if (!now) return;
  const { row, target, levels, typed } = now;
  const targets = targetsOf(state.model);
  const own = gradeOf(state, row, target);
  const pending = pendingOf(state);
  const isEnabled = isInView(state);
  const yours = hasSeveral(state.model) ? `Your ${targets[target].target}` : "Your grade";
  byId("yours").textContent = own === null ? `${yours}:` : `${yours} is ${levels[own]}.`;
  refill(byId("level-buttons"), [levels, own, isEnabled], () => levelButtons(levels, own, isEnabled));
  const field = byId("typed", HTMLInputElement);
  byId("typing").hidden = Boolean(levelKeys(levels));
  if (field.value !== typed) field.value = typed;
  const isLast = own !== null && !typed && target === targets.length - 1 && stepped(state, 1) === state;
  byId("confirm").hidden = pending === null || isLast;
  byId("pending").textContent = pending === null ? "" : `Confirm ${levels[pending]}`;
  byId("take-back").hidden = own === null;
  const hints = [
    !isEnabled && "A grade can be given once the photograph is shown.",
    typed.trim() && pending === null && `Give a level from ${levels[0]} to ${levels.at(-1)}.`,
    typed && "Confirm it, or delete it.",
    pending === null && resultOf(state, row)?.review && "This case needs your review.",
    isLast && "That was the last one.",
  ];
  byId("grade-hint").textContent = hints.find(Boolean) || "";
}

export function startGradeBar() {
  const field = byId("typed", HTMLInputElement);
  field.oninput = () => change(withTyped, field.value);
  byId("confirm").onclick = once(() => change(confirmed));
  byId("take-back").onclick = once(() => change(takenBack));
  watch(draw);
}
