// All that the page holds, and what can be told from a row.

export const state = {
  model: /** @type {Model} */ (/** @type {unknown} */ (null)),
  batches: /** @type {Batch[]} */ ([]),
  shown: /** @type {Batch | undefined} */ (undefined),
  photos: /** @type {Photo[]} */ ([]),
};

/** @type {(() => void)[]} */
const views = [];

/** @param {() => void} draw Called after every change. */
export const watch = (draw) => views.push(draw);

export function changed() {
  for (const draw of views) draw();
}

/** @param {Batch["kind"]} kind @param {string} name @param {string[]} header */
export function addBatch(kind, name, header = []) {
  const taken = new Set(state.batches.map((each) => each.name));
  let free = name;
  for (let count = 2; taken.has(free); count += 1) free = `${name} (${count})`;
  /** @type {Batch} */
  const batch = {
    ...{ kind, name: free, header, identifier: null, rows: [], answers: {}, questions: [] },
    ...{ notes: [], problem: "", isStopped: false, isUnsaved: false },
  };
  state.batches.push(batch);
  return batch;
}

/** The one batch of loose photographs, or of the form. @param {"photos" | "form"} kind */
export function batchOf(kind) {
  const names = state.model.columns.map((each) => each.name);
  return (
    state.batches.find((each) => each.kind === kind) ??
    addBatch(kind, kind === "form" ? "The form" : "Photographs", names)
  );
}

/** @param {Batch} batch */
export function removeBatch(batch) {
  state.batches = state.batches.filter((each) => each !== batch);
  state.photos = state.photos.filter((each) => each.owner !== batch);
  if (state.shown === batch) state.shown = state.batches.at(-1);
}

export const imageColumns = () =>
  state.model.columns.filter((each) => each.kind === "image").map((each) => each.name);

/** @param {Level | null | undefined} level */
export const placeOf = (level) => state.model.levels.indexOf(/** @type {Level} */ (level));

/**
 * By place, since Python and JavaScript spell some levels differently, as True or 1.0.
 * @param {Result} result
 */
export function chancesOf(result) {
  const keys = Object.keys(result).filter((key) => key.startsWith("p_"));
  return keys.slice(-state.model.levels.length).map((key) => Number(result[key]));
}

/** @param {Row} row */
export const errorOf = (row) => row.fault || row.result?.error || "";

/** @param {Row} row */
export const isWaiting = (row) => !row.fault && !row.result;

/** Whether it is unlike what the model learnt from, and not merely hard or long. @param {Row} row */
export function isStrange(row) {
  const ordinary = state.model.another_source.ordinary_reviews;
  const reasons = row.result?.review ? row.result.review.split("; ") : [];
  return reasons.some((reason) => !ordinary.some((each) => reason.endsWith(each)));
}

/** The referral of a strange row means nothing. @param {Row} row */
export const isReferred = (row) => Boolean(row.result?.refer) && !isStrange(row);

/** @param {Batch} batch @param {Row} row */
export function nameOf(batch, row) {
  const own = row.cells[batch.header.indexOf(batch.identifier ?? "")];
  if (batch.kind === "form") return `Case ${row.number}`;
  return own || `Row ${row.number}`;
}
