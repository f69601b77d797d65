// What the page has to say. It follows from the state, so a message goes once it is false.

import {
  batchesOf,
  decisionKey,
  gradeOf,
  isWaiting,
  loosePhotos,
  nameOf,
  OFF_THE_SCALE,
  resultOf,
  shownBatch,
} from "./cases.js";
import { imageColumns, targetsOf } from "./model.js";
import { counted, listing } from "./words.js";

/** If so many rows are strange that they seem to come from elsewhere. @param {State} state @param {Batch} batch */
function sourceWarning(state, batch) {
  const { rows, share } = state.model.another_source;
  const results = batch.rows.map((row) => resultOf(state, row)).filter(Boolean);
  const strange = results.filter((each) => each?.isStrange).length;
  if (batch.kind === "form" || strange < Math.max(rows, share * results.length)) return "";
  const cause = imageColumns(state.model).length
    ? "another camera or another kind of picture"
    : "another source or other units";
  return `${batch.name}: ${strange} of ${results.length} are unlike what the model learnt from, as with ${cause}. Do not rely on any of these grades until the model has been checked on such cases.`;
}

/** @param {Batch} batch */
function missingPhotos(batch) {
  const cells = batch.rows
    .flatMap((row) => row.matches.filter(({ slot, isInDoubt }) => !row.photos[slot.column] && !isInDoubt))
    .map(({ slot }) => slot.cell);
  if (!cells.length) return "";
  return `${batch.name} names ${counted(cells.length, "photograph")} that the page lacks: ${listing(cells)}. Drop them, or their folder, at any time.`;
}

/** @param {Batch} batch */
export const rowsInDoubt = (batch) => batch.rows.filter((row) => row.matches.some((each) => each.isInDoubt));

/** The rows that were graded on a photograph which is no longer theirs. @param {State} state @param {Batch} batch */
function partedPhotos(state, batch) {
  const present = new Set(state.photos.map((each) => each.digest));
  const isParted = (/** @type {Row} */ row) =>
    row.matches.some(({ slot }) => {
      const digest = state.choices.get(slot.key) ?? "";
      return present.has(digest) && digest !== row.photos[slot.column]?.digest;
    });
  const names = batch.rows.filter(isParted).map(nameOf);
  if (!names.length) return "";
  return `The photograph that you graded or chose for ${listing(names)} has turned out to be another's, so that no longer counts here.`;
}

/** @param {State} state @param {Batch} batch */
function differingGrades(state, batch) {
  const earlier = batch.lists[0]?.earlier;
  if (!earlier?.size || !batch.lists[0].sheet?.isDownload) return "";
  const found = batch.rows.flatMap((row) =>
    targetsOf(state.model).flatMap(({ levels }, target) => {
      const decision = state.decisions.get(decisionKey(row, target));
      const filed = row.recorded[target];
      const isEarlier = decision && decision === earlier.get(decisionKey(row, target));
      if (!isEarlier || filed === OFF_THE_SCALE || decision.level === filed) return [];
      const here = decision.level;
      const grades = gradeOf(state, row, target) === filed ? [filed, here] : [here, filed];
      return [
        `${nameOf(row)} has ${grades.map((each) => (each === null ? "no grade" : levels[each])).join(", in place of ")}`,
      ];
    }),
  );
  return found.length
    ? `Where the file and this browser have different grades of yours, one counts: ${found.slice(0, 8).join("; ") + (found[8] ? ` and ${found.length - 8} more` : "")}.`
    : "";
}

/** @param {State} state @param {Batch} batch */
const problemOf = (state, batch) => state.stopped.get(batch.id) || batch.lists[0]?.problem || "";

/** Each with its class for the style sheet. @param {State} state @param {Batch} batch */
export function messagesOf(state, batch) {
  const notes = batch.kind === "file" ? (batch.lists[0].sheet?.notes ?? []) : [];
  return [
    ["problem", problemOf(state, batch)],
    ["review", sourceWarning(state, batch)],
    ["review", missingPhotos(batch)],
    ["review", partedPhotos(state, batch)],
    ["note", differingGrades(state, batch)],
    ...notes.map((each) => ["note", each]),
  ].filter(([, text]) => text);
}

/** A batch's most pressing matter. @param {State} state @param {Batch} batch */
function noticeOf(state, batch) {
  const problem = problemOf(state, batch);
  if (problem) return problem.includes(batch.name) ? problem : `${batch.name}: ${problem}`;
  const [list] = batch.lists;
  const open = list?.sheet?.questions.find(
    ({ name }) => !(name in list.answers) && !["sheet", "text"].includes(name),
  );
  const mayBeANote = /\.txt$/i.test(list?.path ?? "") && state.photos.length > 0;
  if (open && !mayBeANote) return `${batch.name} needs a choice from you. ${open.text}`;
  // Those of the batch that is shown are in view already, and a notice would cover them.
  if (rowsInDoubt(batch).length && batch !== shownBatch(state))
    return `${batch.name} needs a choice from you. Which photograph is whose?`;
  return batch.rows.some((row) => isWaiting(state, row)) ? "" : sourceWarning(state, batch);
}

/** Where the model needs more than a photograph. @param {State} state */
function unnamedPhotos(state) {
  const matches = batchesOf(state)
    .flatMap(rowsInDoubt)
    .flatMap((row) => row.matches);
  const offered = new Set(matches.flatMap((each) => each.options));
  const paths = loosePhotos(state)
    .filter((each) => !offered.has(each))
    .map((each) => each.path);
  if (state.model.kind === "image" || !paths.length) return "";
  return `No list names ${counted(paths.length, "photograph")} yet: ${listing(paths, 4)}. Drop the file with their rows.`;
}

/** For the foot of the window, where they are seen wherever the page is scrolled to. @param {State} state */
export const noticesOf = (state) =>
  [
    ...[state.remark, unnamedPhotos(state)].map((text) => ({ text, batch: "" })),
    ...batchesOf(state).map((batch) => ({ text: noticeOf(state, batch), batch: batch.id })),
  ].filter(({ text }) => text && !state.dismissed.has(text));
