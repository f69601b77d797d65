// Choosing among the batches, and all that concerns one as a whole: its messages, questions and download.

import { button, byId, fill, make } from "./dom.js";
import { decisionColumns, download } from "./download.js";
import { gradeWaiting, sourceWarning, stopGrading } from "./grading.js";
import { inTurn, readInto } from "./intake.js";
import { withdraw } from "./notices.js";
import { matchPhotos } from "./photos.js";
import { changed, imageColumns, isWaiting, removeBatch, state, watch } from "./state.js";
import { decisionsOf, hasSeveral } from "./targets.js";
import { counted, listing, shortened } from "./words.js";

let drawnMessages = "";

/** @param {Batch} batch */
const decidedCount = (batch) =>
  batch.rows.filter((row) => decisionsOf(row).some((each) => each !== undefined)).length;

/** @param {Batch} batch */
function readAgain(batch) {
  inTurn(async () => {
    await readInto(batch);
    matchPhotos();
  });
}

/** @param {Batch} batch @param {Question} question @param {number} place */
function asked(batch, question, place) {
  const options = question.options.map(([value, label]) => new Option(shortened(label, 60), value));
  const choice = make("select", { id: `question-${place}` }, new Option("Choose…", ""), ...options);
  choice.value = batch.answers[question.name] ?? "";
  // With a button, since an arrow key already changes the choice.
  const use = () => {
    const mayLose =
      !decidedCount(batch) || confirm(`Reading ${batch.name} again drops your own grades in it. Go on?`);
    if (!choice.value || !mayLose) {
      choice.value = batch.answers[question.name] ?? "";
      return;
    }
    batch.answers[question.name] = choice.value;
    readAgain(batch);
  };
  return make(
    "div",
    question.name in batch.answers ? "note" : "review",
    make("label", "", `${question.text} `, choice),
    button(`answer-${place}`, "plain", use, "Use this"),
  );
}

/** @param {Batch} batch */
function drawMessages(batch) {
  const missing = batch.rows.flatMap((row) =>
    row.lacksPhoto
      ? imageColumns()
          .filter((name) => row.values[name] && !row.photos[name])
          .map((name) => String(row.values[name]))
      : [],
  );
  const messages = [
    ["problem", batch.problem],
    ["review", sourceWarning(batch)],
    [
      "review",
      missing.length
        ? `${batch.name} names ${counted(missing.length, "photograph")} that the page lacks: ${listing(missing)}. Drop them, or their folder, at any time.`
        : "",
    ],
    ...batch.notes.map((each) => ["note", each]),
  ].filter(([, text]) => text);
  // Drawing them again would close a list that someone is choosing from.
  const content = JSON.stringify([batch.name, messages, batch.questions, batch.answers]);
  if (content === drawnMessages) return;
  drawnMessages = content;
  fill(
    byId("messages"),
    ...messages.map(([kind, text]) => make("p", kind, text)),
    ...batch.questions.map((each, place) => asked(batch, each, place)),
  );
}

function draw() {
  state.shown ??= state.batches.at(-1);
  const batch = state.shown;
  byId("results").hidden = !batch;
  if (!batch) return;
  const tabs = state.batches.map((each, place) => {
    const show = () => {
      state.shown = each;
      changed();
    };
    const tab = button(`batch-${place}`, "plain", show, shortened(each.name, 40));
    tab.ariaCurrent = String(each === batch);
    return tab;
  });
  fill(byId("batches"), ...tabs);
  byId("batches").hidden = tabs.length < 2;
  const waiting = batch.rows.filter(isWaiting).length;
  const parts = [
    counted(batch.rows.length, "case"),
    waiting && `${waiting.toLocaleString("en")} waiting`,
    decidedCount(batch) && `${decidedCount(batch)} ${hasSeveral() ? "with a grade of yours" : "decided"}`,
  ];
  byId("summary").textContent = batch.rows.length
    ? `${batch.name}: ${parts.filter(Boolean).join(", ")}`
    : batch.name;
  const isUnread = Boolean(batch.problem) && !batch.rows.length;
  Object.assign(byId("go-on"), {
    hidden: !(isUnread || (batch.isStopped && waiting)),
    textContent: isUnread ? "Try again" : "Go on grading",
  });
  byId("download").hidden = !batch.rows.length;
  byId("about-download").textContent =
    `Open a row to see why, and to give your own grade. The download has every row, with your grades under “${decisionColumns(batch).join("” and “")}”.`;
  drawMessages(batch);
}

/** @param {string} id @param {(batch: Batch) => void} act */
function onClick(id, act) {
  byId(id).onclick = () => {
    if (state.shown) act(state.shown);
    changed();
  };
}

export function startBatches() {
  onClick("download", download);
  onClick("clear", (batch) => {
    if (
      !batch.isUnsaved ||
      confirm(
        `${batch.name} has results${decidedCount(batch) ? ", and grades of your own," : ""} that you have not downloaded. Clear them?`,
      )
    ) {
      removeBatch(batch);
      withdraw(batch);
    }
  });
  onClick("go-on", (batch) => {
    batch.isStopped = false;
    withdraw(batch);
    if (batch.rows.length) gradeWaiting();
    else readAgain(batch);
  });
  byId("stop").onclick = stopGrading;
  window.onbeforeunload = (event) => {
    if (state.batches.some((each) => each.isUnsaved)) event.preventDefault();
  };
  watch(draw);
}
