// Which photograph a row of a list names. Lists and photographs may come in any order.

import { batchOf, imageColumns, removeBatch, state } from "./state.js";

/** The file's name and then its folders, from the inside out. @param {string} path */
const partsOf = (path) =>
  path
    .trim()
    .normalize()
    .toLowerCase()
    .split(/[\\/]/)
    .filter((each) => !/^\.*$/.test(each))
    .reverse();

/** How many innermost folders two paths both name, or -1 if they differ in one. @param {string} first @param {string} second */
function sharedFolders(first, second) {
  const [one, other] = [partsOf(first).slice(1), partsOf(second).slice(1)];
  const count = Math.min(one.length, other.length);
  return one.slice(0, count).every((name, place) => name === other[place]) ? count : -1;
}

/** @param {Photo[]} photos */
function byName(photos) {
  const found = /** @type {Map<string, Photo[]>} */ (new Map());
  for (const photo of photos) {
    const [name] = partsOf(photo.path);
    for (const key of new Set([name, name.replace(/\.[^.]*$/, "")])) {
      if (!found.get(key)?.push(photo)) found.set(key, [photo]);
    }
  }
  return found;
}

/** @param {Photo} photo */
const markOf = ({ path, file }) => `${path} ${file.size} ${file.lastModified}`;

/** @param {Photo[]} photos */
export function addPhotos(photos) {
  const known = new Map(state.photos.map((each) => [markOf(each), each]));
  for (const photo of photos) {
    const twin = known.get(markOf(photo));
    if (twin && twin.owner?.kind !== "file") continue;
    known.set(markOf(photo), photo);
    state.photos.push({ ...photo, isRepeat: Boolean(twin) });
  }
}

/** A photograph that could not be read gives way to a new one of its name. @param {Batch} batch */
function releaseDamaged(batch) {
  const fresh = byName(state.photos.filter((each) => !each.owner));
  for (const row of batch.rows.filter((each) => each.result?.error)) {
    for (const [column, old] of Object.entries(row.photos)) {
      const cell = String(row.values[column]);
      if (!fresh.get(partsOf(cell)[0])?.some((each) => sharedFolders(cell, each.path) >= 0)) continue;
      state.photos = state.photos.filter((each) => each !== old);
      delete row.photos[column];
      row.result = undefined;
    }
  }
}

/** One list's photograph never serves another, whose left.jpg may be another patient's. @param {Batch} batch */
function matchList(batch) {
  releaseDamaged(batch);
  const named = byName(state.photos.filter(({ owner }) => owner?.kind !== "file" || owner === batch));
  const cellsOf = /** @type {Map<Photo, Set<string>>} */ (new Map());
  const wanted = batch.rows.flatMap((row) =>
    imageColumns().flatMap((column) => {
      const cell = row.values[column];
      if (typeof cell !== "string" || cell.startsWith("data:") || (row.fault && !row.lacksPhoto)) return [];
      const photos = named.get(partsOf(cell)[0]) ?? [];
      const shared = photos.map((each) => sharedFolders(cell, each.path));
      const best = shared.reduce((one, other) => Math.max(one, other), 0);
      const fits = row.photos[column]
        ? [row.photos[column]]
        : photos.filter((_, place) => shared[place] === best);
      for (const photo of fits) cellsOf.set(photo, (cellsOf.get(photo) ?? new Set()).add(cell));
      return row.photos[column] ? [] : [{ row, column, cell, fits }];
    }),
  );
  for (const { row } of wanted) Object.assign(row, { fault: "", lacksPhoto: false });
  for (const { row, column, cell, fits } of wanted) {
    const rival =
      fits.length === 1 && [...(cellsOf.get(fits[0]) ?? [])].find((each) => sharedFolders(cell, each) < 0);
    if (fits.length === 1 && !rival) {
      adopt(batch, row, column, fits[0]);
      continue;
    }
    row.lacksPhoto = true;
    if (!fits.length) row.fault = `The photograph ${cell} is missing. Drop it here.`;
    else if (rival)
      row.fault = `${fits[0].path} could be ${cell} or ${rival}. Drop the folders that hold them.`;
    else row.fault = `Several photographs could be ${cell}. Give each a name of its own.`;
  }
}

/** A photograph that came first brings its grades along. @param {Batch} batch @param {Row} row @param {string} column @param {Photo} photo */
function adopt(batch, row, column, photo) {
  const loose =
    photo.owner?.kind === "photos" && photo.owner.rows.find((each) => each.photos[column] === photo);
  if (loose) {
    Object.assign(row, { result: loose.result, decision: loose.decision, decisions: loose.decisions });
    batch.isUnsaved = true;
  }
  row.photos[column] = photo;
  photo.owner = batch;
}

/** Give the lists their photographs. Where the model needs nothing else, the rest get rows of their own. */
export function matchPhotos() {
  if (!imageColumns().length) return;
  for (const batch of state.batches.filter((each) => each.kind === "file")) matchList(batch);
  if (state.model.kind !== "image") return;
  const [column] = imageColumns();
  const loose = batchOf("photos");
  loose.identifier = column;
  loose.rows = loose.rows.filter((row) => row.photos[column].owner === loose);
  for (const photo of state.photos.filter((each) => !each.owner && !each.isRepeat)) {
    photo.owner = loose;
    loose.rows.push({ number: 0, cells: [photo.path], values: {}, photos: { [column]: photo }, fault: "" });
    loose.isStopped = false;
  }
  for (const [place, row] of loose.rows.entries()) row.number = place + 1;
  if (!loose.rows.length) removeBatch(loose);
}
