// One case on the whole screen: looking closely, deciding, and going on to the next.

import { button, byId, fill, make } from "./dom.js";
import { fillForm } from "./form.js";
import { inputsOf, predict } from "./server.js";
import { changed, errorOf, imageColumns, nameOf, placeOf, state, watch } from "./state.js";
import { decisionsOf, hasSeveral, resultFor, shownTarget, showTarget, targets } from "./targets.js";
import { changesBetween, verdictOf } from "./verdict.js";
import { toggle, viewerOf } from "./viewer.js";
import { reasonOf } from "./words.js";

const PICTURE_SIDE = "1344";
const dialog = byId("case", HTMLDialogElement);
/** The rows as they were listed when it opened, so that a decision does not reorder them. */
let tour = { batch: /** @type {Batch | undefined} */ (undefined), rows: /** @type {Row[]} */ ([]), place: 0 };
let fetching = new AbortController();
/** @type {Result | undefined} */
let drawn;
let drawnTarget = 0;
/** The open case's reasons and pictures, which all its targets share. */
let details = {
  row: /** @type {Row | undefined} */ (undefined),
  result: /** @type {Result | undefined} */ (undefined),
};

/** A key for each level: its own digit, or else its place. None if there are too many. */
function levelKeys() {
  const { levels } = state.model;
  if (levels.every((each) => /^\d$/.test(String(each)))) return levels.map(String);
  const hasDigits = levels.some((each) => /^-?[\d.]+$/.test(String(each)));
  return levels.length > 9 || hasDigits ? null : levels.map((_, place) => String(place + 1));
}

/** @param {number | undefined} place Of the level, or undefined to take the decision back. */
function decide(place) {
  if (place !== undefined && byId("fetching-photo")) return; // Nobody has seen it yet.
  const row = tour.rows[tour.place];
  row.decision = place;
  if (tour.batch) tour.batch.isUnsaved = true;
  changed();
  if (place !== undefined && shownTarget() < targets().length - 1) turnTo(shownTarget() + 1);
  else if (place !== undefined && tour.place < tour.rows.length - 1) step(1);
  else drawDeciding(row);
}

/** @param {number} place Of a target. */
function turnTo(place) {
  dialog.focus();
  showTarget(place);
  changed();
}

/** A grade that is not shown cannot be confirmed. @param {Row} row */
const confirmable = (row) =>
  row.decision ?? (errorOf(row) || !row.result || row.result.review ? -1 : placeOf(row.result.prediction));

/** For a scale that has no key for each level. @param {Row} row */
function typedGrade(row) {
  const names = state.model.levels.map(String);
  const field = make("input", {
    id: "typed",
    size: 10,
    autocomplete: "off",
    placeholder: names[confirmable(row)] ?? "",
  });
  field.setAttribute("list", "level-names");
  field.oninput = () => field.setCustomValidity("");
  const onsubmit = (/** @type {SubmitEvent} */ event) => {
    event.preventDefault();
    const text = field.value.trim();
    const loosely = names.findIndex((each) => each.toLowerCase() === text.toLowerCase());
    const place = !text ? confirmable(row) : names.includes(text) ? names.indexOf(text) : loosely;
    if (place >= 0) return decide(place);
    field.setCustomValidity(`Give a level from ${names[0]} to ${names.at(-1)}.`);
    field.reportValidity();
  };
  const choices = make("datalist", { id: "level-names" }, ...names.map((each) => new Option(each)));
  return make(
    "form",
    { onsubmit },
    make("label", "", "Type it ", field),
    choices,
    " ",
    make("button", "plain", "Set"),
  );
}

/** @param {Row} row */
function drawDeciding(row) {
  const [keys, { levels }, usual] = [levelKeys(), state.model, confirmable(row)];
  const choices = keys?.map((key, place) => {
    const name = String(levels[place]);
    const choice = button(
      `level-${place}`,
      "plain",
      () => decide(place),
      key !== name && make("kbd", { ariaHidden: "true" }, key),
      name,
    );
    choice.ariaPressed = String(row.decision === place);
    return choice;
  });
  const isAtTheEnd = tour.place === tour.rows.length - 1 && shownTarget() === targets().length - 1;
  const isLast = isAtTheEnd && row.decision !== undefined;
  const yours = hasSeveral() ? `Your ${state.model.target}` : "Your grade";
  fill(
    byId("deciding"),
    make("b", "", row.decision === undefined ? `${yours}:` : `${yours} is ${levels[row.decision]}.`),
    ...(choices ?? [typedGrade(row)]),
    usual >= 0 &&
      !isLast &&
      button("confirm", "", () => decide(usual), make("kbd", "", "Enter"), `Confirm ${levels[usual]}`),
    row.decision !== undefined && button("undo", "link", () => decide(undefined), "Take back"),
    isLast && make("span", "quiet", "That was the last one."),
  );
  if (!dialog.contains(document.activeElement) || document.activeElement === dialog)
    (byId("typed") ?? dialog).focus();
}

/** @param {Batch} batch @param {Row} row @param {Picture[]} pictures */
function drawEvidence(batch, row, pictures) {
  const cells = batch.header.flatMap((name, place) => [
    make("dt", "", name),
    make("dd", { dir: "auto" }, row.cells[place]),
  ]);
  const edit = () => {
    dialog.close();
    fillForm(row);
  };
  fill(
    byId("evidence"),
    ...pictures.map((each) => viewerOf(each, row.photos[each.column]?.path ?? each.column)),
    batch.kind !== "photos" && make("dl", "", ...cells),
    state.model.kind !== "image" && button("edit", "plain", edit, "Change it in the form"),
  );
}

/** @param {Batch} batch @param {Row} row */
function comparison(batch, row) {
  const others = batch.rows.filter((each) => each !== row && each.result);
  if (batch.kind !== "form" || !others.length) return null;
  const changes = make("div", "");
  const choice = make("select", "", ...others.map((each) => new Option(nameOf(batch, each))));
  choice.selectedIndex = Math.max(others.indexOf(batch.rows[row.number - 2]), 0);
  choice.onchange = () => fill(changes, changesBetween(batch, others[choice.selectedIndex], row));
  choice.dispatchEvent(new Event("change"));
  return make("div", "", make("label", "", "Compare with ", choice), changes);
}

/** Reasons and pictures are slow, so they are fetched only for the case that is open. @param {Batch} batch @param {Row} row */
async function fetchDetails(batch, row) {
  const { signal } = fetching;
  const query = { explain: String(state.model.has_reasons), heatmaps: "true", side: PICTURE_SIDE };
  const waiting = make(
    "p",
    "quiet",
    imageColumns().length ? "Fetching the photograph…" : "Working out the reasons…",
  );
  if (imageColumns().length) waiting.id = "fetching-photo";
  if (waiting.id) byId("evidence").prepend(waiting);
  else byId("verdict").append(waiting);
  try {
    const known = details.row === row ? details.result : undefined;
    const result = resultFor(known ?? (await predict([await inputsOf(row)], query, signal)).predictions[0]);
    if (signal.aborted) return;
    details = { row, result };
    if (result.reasons) fill(byId("verdict"), ...verdictOf(row, result), comparison(batch, row));
    if (result.pictures?.length) drawEvidence(batch, row, result.pictures);
    waiting.remove();
  } catch (error) {
    waiting.replaceWith(make("p", "problem", reasonOf(error)));
  }
}

function draw() {
  const { batch, rows, place } = tour;
  if (!batch) return;
  const row = rows[place];
  fetching.abort();
  [fetching, drawn, drawnTarget] = [new AbortController(), row.result, shownTarget()];
  byId("case-name").textContent = nameOf(batch, row);
  const where = batch.kind === "file" ? `${batch.name}, row ${row.number} · ` : "";
  byId("case-place").textContent = `${where}${place + 1} of ${rows.length.toLocaleString("en")}`;
  drawEvidence(batch, row, []);
  fill(byId("verdict"), ...verdictOf(row, row.result), comparison(batch, row));
  drawDeciding(row);
  for (const id of ["case-body", "evidence", "verdict"]) byId(id).scrollTop = 0;
  const lacksReasons = state.model.has_reasons && row.result?.reasons === undefined;
  if (row.result && !errorOf(row) && (lacksReasons || imageColumns().length)) fetchDetails(batch, row);
}

/** @param {number} by */
function step(by) {
  if (!tour.rows[tour.place + by]) return;
  tour.place += by;
  showTarget(0);
  dialog.focus(); // So that Enter confirms, and does not press the last button again.
  draw();
}

/** Right after a slip, the grade to take back is that of the case before. */
function takeBack() {
  const [before, now] = [tour.rows[tour.place - 1], tour.rows[tour.place]];
  if (now.decision === undefined && shownTarget() > 0) turnTo(shownTarget() - 1);
  else if (now.decision === undefined && before && decisionsOf(before).some((each) => each !== undefined)) {
    step(-1);
    turnTo(decisionsOf(before).findLastIndex((each) => each !== undefined));
  }
  decide(undefined);
}

/** @param {KeyboardEvent} event */
function pressed(event) {
  const { key, target } = event;
  if (event.ctrlKey || event.metaKey || event.altKey || !(target instanceof HTMLElement)) return;
  const level = levelKeys()?.indexOf(key) ?? -1;
  const isTyping = target.matches("#typed, select");
  const usesArrows = target.matches(".frame, [type=range], select, #typed:not(:placeholder-shown)");
  const usual = confirmable(tour.rows[tour.place]);
  if (key === "ArrowRight" && !usesArrows) step(1);
  else if (key === "ArrowLeft" && !usesArrows) step(-1);
  // A key that is held down must not grade a run of cases unseen.
  else if (event.repeat && (key === "Enter" || level >= 0)) event.preventDefault();
  else if (isTyping) return;
  else if (level >= 0) decide(level);
  else if (key === "Enter" && !target.matches("button, summary") && usual >= 0) decide(usual);
  else if (key === "Backspace" || key === "Delete") takeBack();
  else if (/^t$/i.test(key) && hasSeveral()) turnTo((shownTarget() + 1) % targets().length);
  else if (/^[hz]$/i.test(key)) toggle(/h/i.test(key) ? "fade" : "zoom");
  else return;
  event.preventDefault();
}

/** @param {Batch} batch @param {Row} row @param {Row[]} rows */
export function openCase(batch, row, rows = batch.rows) {
  tour = { batch, rows: [...rows], place: rows.indexOf(row) };
  details = { row: undefined, result: undefined };
  showTarget(0);
  dialog.showModal();
  dialog.focus();
  draw();
}

/** @param {(row: Row) => void} closed Gets the row that was open last. */
export function startCase(closed) {
  byId("previous").onclick = () => step(-1);
  byId("next").onclick = () => step(1);
  byId("close").onclick = () => dialog.close();
  dialog.onkeydown = pressed;
  dialog.onclose = () => {
    if (dialog.open) return;
    fetching.abort();
    fill(byId("evidence"));
    fill(byId("verdict"));
    if (!byId("one").contains(document.activeElement)) closed(tour.rows[tour.place]);
  };
  const isOutdated = () => tour.rows[tour.place].result !== drawn || shownTarget() !== drawnTarget;
  watch(() => dialog.open && isOutdated() && draw());
}
