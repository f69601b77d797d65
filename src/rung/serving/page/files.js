// How the state changes as files come and go, and as their results arrive.

import { batchesOf, isWaiting, loosePhotos } from "./cases.js";
import { partsOf } from "./matching.js";
import { grouped, keyOf, withEntries, without } from "./values.js";

/** @param {Model} model @returns {State} */
export const initial = (model) => ({
  model,
  lists: [],
  photos: [],
  entries: [],
  results: new Map(),
  spoilt: new Set(),
  decisions: new Map(),
  choices: new Map(),
  removed: new Map(),
  past: [],
  future: [],
  shown: "",
  views: new Map(),
  stopped: new Map(),
  unsaved: new Set(),
  remark: "",
  dismissed: new Set(),
});

/** The same content, under a path that is the same but for outer folders. @param {Arrival} one @param {Arrival} other */
function isRepeat(one, other) {
  if (one.digest !== other.digest) return false;
  const [short, long] = [partsOf(one.path), partsOf(other.path)].sort((a, b) => a.length - b.length);
  return short.every((part, place) => part === long[place]);
}

/**
 * A repeat adds only what it tells of the file: its folders, and what it came with.
 * @template {Arrival} T
 * @param {T} known @param {Arrival} again @returns {T}
 */
const merged = (known, again) => ({
  ...known,
  file: again.file,
  path: partsOf(again.path).length > partsOf(known.path).length ? again.path : known.path,
  drops: [...new Set([...known.drops, ...again.drops])],
});

/** @param {readonly Photo[]} known @param {Photo[]} arrived */
function withPhotos(known, arrived) {
  const photos = [...known];
  const places = grouped(photos.keys(), (place) => photos[place].digest);
  for (const photo of arrived) {
    const same = places.get(photo.digest) ?? [];
    const twin = same.find((place) => isRepeat(photos[place], photo));
    if (twin === undefined) places.set(photo.digest, [...same, photos.push(photo) - 1]);
    else photos[twin] = merged(photos[twin], photo);
  }
  return photos;
}

/** Those that its rows have, or are asked about. @param {Batch} batch */
const photosOf = ({ rows }) =>
  rows.flatMap((row) => [...Object.values(row.photos), ...row.matches.flatMap((each) => each.options)]);

/** @param {Arrival} arrival @returns {List} */
export const listOf = (arrival) => ({
  ...arrival,
  id: keyOf(arrival.digest, arrival.path),
  answers: {},
  problem: "",
});

/**
 * All of one drop comes at once, so that nothing is matched by half of it.
 * @param {State} state @param {List[]} arrived @param {Photo[]} photos @returns {State}
 */
export function withDrop(state, arrived, photos) {
  const lists = [...state.lists];
  const places = arrived.map((list) => {
    const twin = lists.findIndex((each) => isRepeat(each, list));
    if (twin < 0) return lists.push({ ...list, earlier: state.decisions }) - 1;
    lists[twin] = lists[twin].sheet ? merged(lists[twin], list) : { ...list, id: lists[twin].id };
    return twin;
  });
  // A photograph that could not be sent gets another try.
  const results = photos.length
    ? new Map([...state.results].filter(([, each]) => each.cells.length))
    : state.results;
  const next = { ...state, lists, results, photos: withPhotos(state.photos, photos) };
  const digests = new Set(photos.map((each) => each.digest));
  const served = batchesOf(next).filter((batch) => photosOf(batch).some((each) => digests.has(each.digest)));
  const concerned = [
    ...batchesOf(next).filter((batch) => places.some((place) => batch.lists.includes(lists[place]))),
    ...served.filter((each) => each.id === state.shown),
    ...served,
  ];
  return {
    ...concerned.reduce((sofar, batch) => resumed(sofar, batch.id), /** @type {State} */ (next)),
    shown: (concerned.find((each) => each.rows.length) ?? concerned[0])?.id ?? state.shown,
    dismissed: new Set(),
  };
}

/** A list that has been read again, with further answers. @param {State} state @param {List} list @returns {State} */
export const withReading = (state, { id, answers, sheet, problem }) => ({
  ...state,
  lists: state.lists.map((each) => (each.id === id ? { ...each, answers, sheet, problem } : each)),
});

/** @param {Entry} entry */
const contentOf = ({ values, photos }) => keyOf(values, ...Object.values(photos).map((each) => each.digest));

/** A double click grades once. @param {State} state @param {Entry} entry @returns {State} */
export function withEntry(state, entry) {
  const last = state.entries.at(-1);
  const isRepeated = last && !state.removed.has(last.id) && contentOf(last) === contentOf(entry);
  return {
    ...resumed(state, "form"),
    entries: isRepeated ? state.entries : [...state.entries, entry],
    shown: batchesOf(state).length ? state.shown : "form",
    unsaved: new Set([...state.unsaved, "form"]),
  };
}

/** @param {State} state @param {string} batch @param {Row[]} rows @param {Result[]} results @returns {State} */
export function withResults(state, batch, rows, results) {
  const spoilt = rows
    .filter((_, place) => results[place].error || results[place].isStrange)
    .flatMap((row) => Object.values(row.photos).map((each) => each.digest));
  return {
    ...state,
    results: withEntries(
      state.results,
      rows.map((row, place) => [row.inputs, results[place]]),
    ),
    spoilt: spoilt.length ? new Set([...state.spoilt, ...spoilt]) : state.spoilt,
    unsaved: new Set([...state.unsaved, batch]),
  };
}

/**
 * A batch goes with its photographs, but for those that are surely another's. Its decisions are kept.
 * @param {State} state @param {Batch} batch @returns {State}
 */
export function cleared(state, batch) {
  const others = batchesOf(state).filter((each) => each.id !== batch.id && each.kind === "file");
  const theirs = new Set(others.flatMap(({ rows }) => rows.flatMap((row) => Object.values(row.photos))));
  const offered = new Set(others.flatMap(photosOf));
  const loose = new Set(loosePhotos(state));
  const own = new Set(photosOf(batch));
  const drops = batch.lists.flatMap((each) => each.drops);
  const cameWithIt = (/** @type {Photo} */ photo) => photo.drops.some((each) => drops.includes(each));
  const stays = (/** @type {Photo} */ photo) => {
    if (batch.kind !== "file") return batch.kind !== "photos" || !loose.has(photo);
    return (
      theirs.has(photo) ||
      (!own.has(photo) && (offered.has(photo) || (loose.has(photo) && !cameWithIt(photo))))
    );
  };
  const starts = [batch.id, ...batch.lists.map((each) => each.id)];
  return {
    ...resumed(state, batch.id),
    lists: state.lists.filter((each) => !batch.lists.includes(each)),
    photos: state.photos.filter(stays),
    entries: batch.kind === "form" ? [] : state.entries,
    removed: new Map([...state.removed].filter(([id]) => !starts.some((each) => id.startsWith(each)))),
    views: withEntries(state.views, [[batch.id, undefined]]),
    unsaved: without(state.unsaved, batch.id),
    remark: "",
  };
}

/** @param {State} state @param {string} batch @param {string} reason @returns {State} */
export const stopped = (state, batch, reason) => ({
  ...state,
  stopped: withEntries(state.stopped, [[batch, reason]]),
});

/** @param {State} state */
export const allStopped = (state) =>
  batchesOf(state)
    .filter(({ rows }) => rows.some((row) => isWaiting(state, row)))
    .reduce((next, batch) => stopped(next, batch.id, ""), state);

/** @param {State} state @param {string} batch @returns {State} */
export const resumed = (state, batch) => ({
  ...state,
  stopped: withEntries(state.stopped, [[batch, undefined]]),
});

/** @param {State} state @param {string} batch @returns {State} */
export const saved = (state, batch) => ({ ...state, unsaved: without(state.unsaved, batch), remark: "" });

/** @param {State} state @param {string} remark @returns {State} */
export const remarked = (state, remark) =>
  remark === state.remark && !state.dismissed.has(remark)
    ? state
    : { ...state, remark, dismissed: without(state.dismissed, remark) };
