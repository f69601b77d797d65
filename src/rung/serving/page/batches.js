// Choosing among the batches, and all that concerns one as a whole: its messages, questions and download.

import { batchesOf, gradesOf, isWaiting, shownBatch } from "./cases.js";
import { questionsOf } from "./chooser.js";
import { button, byId, make, refill } from "./dom.js";
import { downloadName, downloadOf } from "./download.js";
import { cleared, remarked, resumed, saved } from "./files.js";
import { readAgain } from "./intake.js";
import { messagesOf, noticesOf, rowsInDoubt } from "./messages.js";
import { hasSeveral } from "./model.js";
import { written } from "./server.js";
import { change, current, watch } from "./store.js";
import { counted, reasonOf, shortened } from "./words.js";

const MOST_QUESTIONS = 3;

/** @param {State} state @param {Batch} batch */
const decidedCount = (state, batch) =>
  batch.rows.filter((row) => gradesOf(state, row).some((each) => each !== null)).length;

/** @param {string} shown */
const show = (shown) => change((state) => ({ ...state, shown }));

/** @param {Batch} batch @param {Question} question @param {number} place */
function asked(batch, question, place) {
  const [list] = batch.lists;
  const options = question.options.map(([value, label]) => new Option(shortened(label, 60), value));
  const choice = make("select", { id: `question-${place}` }, new Option("Choose…", ""), ...options);
  choice.value = list.answers[question.name] ?? "";
  // With a button, since an arrow key already changes the choice.
  const use = () => {
    const warning = `Rows of ${batch.name} that are read differently become undecided, until you choose as before. Go on?`;
    if (choice.value && (!decidedCount(current(), batch) || confirm(warning)))
      readAgain(list, { [question.name]: choice.value });
    else choice.value = list.answers[question.name] ?? "";
  };
  const isPressing = !(question.name in list.answers) && question.name !== "text";
  const label = make("label", "", `${question.text} `, choice);
  return make(
    "div",
    isPressing ? "review" : "note",
    label,
    button(`answer-${place}`, "plain", use, "Use this"),
  );
}

/** @param {State} state @param {Batch} batch */
function drawMessages(state, batch) {
  const messages = messagesOf(state, batch);
  const list = batch.lists.length === 1 ? batch.lists[0] : undefined;
  const doubtful = rowsInDoubt(batch);
  const further = doubtful.length - MOST_QUESTIONS;
  refill(byId("messages"), [JSON.stringify(messages), list, doubtful.length && batch], () => [
    ...messages.map(([kind, text]) => make("p", kind, text)),
    ...(list?.sheet?.questions ?? []).map((each, place) => asked(batch, each, place)),
    ...doubtful.slice(0, MOST_QUESTIONS).flatMap(questionsOf),
    further > 0 && make("p", "review", `The same is to be asked of ${counted(further, "further row")}.`),
  ]);
}

/** @param {{text: string, batch: string}} notice */
function noticeBar({ text, batch }) {
  const dismiss = () => change((state) => ({ ...state, dismissed: new Set([...state.dismissed, text]) }));
  const go = () => {
    show(batch);
    dismiss();
    byId("results").scrollIntoView();
  };
  return make(
    "div",
    "bar review",
    make("p", "", text),
    batch && button("", "plain", go, "Show"),
    button("", "plain", dismiss, "Dismiss"),
  );
}

/** @param {Batch[]} batches @param {Batch} shown */
function drawTabs(batches, shown) {
  const tabOf = (/** @type {Batch} */ { id, name }, /** @type {number} */ place) =>
    Object.assign(
      button(`batch-${place}`, "plain", () => show(id), shortened(name, 40)),
      { ariaCurrent: String(id === shown.id) },
    );
  refill(byId("batches"), [shown.id, ...batches.flatMap((each) => [each.id, each.name])], () =>
    batches.map(tabOf),
  );
  byId("batches").hidden = batches.length < 2;
}

/** @param {State} state */
function draw(state) {
  if (state.open) return; // The case covers all of this.
  const notices = noticesOf(state);
  refill(byId("notices"), [JSON.stringify(notices)], () => notices.map(noticeBar));
  const batch = shownBatch(state);
  byId("results").hidden = !batch;
  if (!batch) return;
  drawTabs(batchesOf(state), batch);
  const waiting = batch.rows.filter((row) => isWaiting(state, row)).length;
  const decided = decidedCount(state, batch);
  const parts = [
    counted(batch.rows.length, "case"),
    waiting && `${waiting.toLocaleString("en")} waiting`,
    decided && `${decided} ${hasSeveral(state.model) ? "with a grade of yours" : "decided"}`,
  ];
  byId("summary").textContent = batch.rows.length
    ? `${batch.name}: ${parts.filter(Boolean).join(", ")}`
    : batch.name;
  const isUnread = Boolean(batch.lists[0]?.problem);
  byId("go-on").hidden = !(isUnread || (state.stopped.has(batch.id) && waiting));
  byId("go-on").textContent = isUnread ? "Try again" : "Go on grading";
  for (const id of ["download", "download-excel"]) byId(id).hidden = !batch.rows.length;
  byId("about-download").textContent =
    `Open a row to see why, and to give your own grade. The download has every row, with your grades under “${batch.gradeColumns.join("” and “")}”.`;
  drawMessages(state, batch);
}

/** @param {Batch} batch @param {string} format */
async function download(batch, format) {
  const state = current();
  try {
    const href = URL.createObjectURL(await written(downloadOf(state, batch), format));
    make("a", { href, download: downloadName(batch, format) }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
    if (current().decisions === state.decisions) change(saved, batch.id);
  } catch (error) {
    change(remarked, `Nothing was downloaded, and your grades are still here. ${reasonOf(error)}`);
  }
}

/** @param {string} id @param {(batch: Batch) => void} act */
function onClick(id, act) {
  byId(id).onclick = () => {
    const batch = shownBatch(current());
    if (batch) act(batch);
  };
}

export function startBatches() {
  onClick("download", (batch) => download(batch, "csv"));
  onClick("download-excel", (batch) => download(batch, "xlsx"));
  onClick("clear", (batch) => {
    const own = decidedCount(current(), batch) ? ", and grades of your own," : "";
    const warning = `${batch.name} has results${own} that you have not downloaded. Clear them?`;
    if (!current().unsaved.has(batch.id) || confirm(warning)) change(cleared, batch);
  });
  onClick("go-on", (batch) =>
    batch.lists[0]?.problem ? readAgain(batch.lists[0], {}) : change(resumed, batch.id),
  );
  window.onbeforeunload = (event) => {
    if (batchesOf(current()).some((each) => current().unsaved.has(each.id))) event.preventDefault();
  };
  watch(draw);
}
