// Which photograph a cell of a list names. It is a function of all the lists and photographs.
//
// Each pair of a cell and a photograph of that name has a strength. The strongest pairs are settled
// first. A cell gets a photograph only if, at that strength, neither could be meant for another.

import { imageColumns } from "./model.js";
import { grouped, keyOf } from "./values.js";

const BY_A_FOLDER = 10;

/**
 * @typedef {object} Claim One case's cell, in its list and in any downloads of that.
 * @property {Slot[]} slots
 * @property {Pair[]} pairs
 * @property {boolean} isCommon Its list has this name for other cases too, so the name alone shows nothing.
 */
/**
 * @typedef {object} Pair
 * @property {Claim} claim
 * @property {Photo} photo
 * @property {number} folders How many both name.
 * @property {number} strength
 * @property {boolean} isReplaced By a retake. It then counts only if another cell takes that.
 */

/** The file's name and then its folders, from the inside out. @param {string} path */
export const partsOf = (path) =>
  path
    .trim()
    .normalize()
    .toLowerCase()
    .split(/[\\/]/)
    .filter((each) => !/^\.*$/.test(each))
    .reverse();

/** How many innermost folders two paths both name, or -1 if they differ in one. @param {string[]} one @param {string[]} other */
function sharedFolders(one, other) {
  const count = Math.min(one.length, other.length);
  for (let place = 1; place < count; place += 1) if (one[place] !== other[place]) return -1;
  return count - 1;
}

/** @param {List} list @param {SheetRow} row */
export const rowId = (list, row) => `${list.id} ${row.place}`;

/** @param {List} list @param {SheetRow} row @param {string} column */
export const slotKey = (list, row, column) => keyOf(rowId(list, row), column, row.values[column]);

/** @param {Layout | undefined} layout @param {SheetRow} row */
export const identifierOf = (layout, row) =>
  layout?.identifier ? row.cells[layout.header.indexOf(layout.identifier)].trim() : "";

/** A spreadsheet that saves a download again may drop an identifier's leading zeros. @param {string} name */
export const ownerOf = (name) => name.replace(/^0+(?=\d+$)/, "");

/** @param {Model} model @param {List} list @returns {Slot[]} */
const slotsOf = (model, list) =>
  imageColumns(model).flatMap((column) =>
    (list.sheet?.rows ?? []).flatMap((row) => {
      const cell = row.values[column];
      if (typeof cell !== "string" || cell.startsWith("data:")) return [];
      return [{ key: slotKey(list, row, column), list, row, column, cell }];
    }),
  );

/** @param {Slot} slot */
const caseOf = ({ list, row, column }) => keyOf(ownerOf(identifierOf(list.sheet, row)), row.values, column);

/**
 * A download claims together with the list that has all its cases. Two days' lists may have a case
 * in common, and still mean different visits.
 * @param {Slot[]} slots @returns {Claim[]}
 */
function claimsOf(slots) {
  const cases = new Map(
    [...grouped(slots, (each) => each.list)].map(([list, own]) => [list, new Set(own.map(caseOf))]),
  );
  const originOf = (/** @type {List} */ list) => {
    const own = [...(cases.get(list) ?? [])];
    const whole = [...cases]
      .filter(([, theirs]) => own.every((each) => theirs.has(each)))
      .map(([each]) => each);
    const originals = whole.filter((each) => !each.sheet?.isDownload);
    return !list.sheet?.isDownload || originals[1] ? list : (originals[0] ?? whole[0]);
  };
  const origins = new Map([...cases.keys()].map((list) => [list, originOf(list).id]));
  const sets = grouped(slots, (slot) => origins.get(slot.list) + caseOf(slot));
  return [...sets.values()].map((own) => ({ slots: own, pairs: [], isCommon: false }));
}

/** Its list's own folder counts most, then the folders that both name, and then a shared drop. @param {Slot} slot @param {Photo} photo @param {number} folders */
function strengthOf({ list, cell }, photo, folders) {
  const drops = photo.drops.filter((each) => list.drops.includes(each)).length;
  const home = partsOf(list.path).slice(1).reverse();
  const path = partsOf(photo.path).reverse();
  const isWithin = drops > 0 && home.length > 0 && home.every((folder, place) => folder === path[place]);
  const isBeside = isWithin && path.length === home.length + partsOf(cell).length;
  return (
    10_000 * (Number(isBeside) + Number(isWithin)) + BY_A_FOLDER * folders + Math.min(drops, BY_A_FOLDER - 1)
  );
}

/** @param {Pair} pair */
const arrivalOf = (pair) => pair.photo.drops[0];

/**
 * @param {Claim} claim
 * @param {{photo: Photo, parts: string[]}[]} namesakes
 * @param {ReadonlySet<string>} spoilt
 * @returns {Pair[]}
 */
function pairsOf(claim, namesakes, spoilt) {
  const named = partsOf(claim.slots[0].cell);
  const pairs = namesakes.flatMap(({ photo, parts }) => {
    const folders = sharedFolders(named, parts);
    if (folders < 0) return [];
    const strength = Math.max(...claim.slots.map((slot) => strengthOf(slot, photo, folders)));
    return [{ claim, photo, folders, strength, isReplaced: false }];
  });
  const strongest = Math.max(...pairs.map((each) => each.strength));
  const latest = Math.max(...pairs.map(arrivalOf));
  const retaken = pairs.filter((each) => spoilt.has(each.photo.digest) && arrivalOf(each) < latest);
  // A photograph that lost to the spoilt one does not come back in its place.
  const since = Math.max(...retaken.filter((each) => each.strength === strongest).map(arrivalOf));
  return pairs
    .filter((each) => retaken.includes(each) || arrivalOf(each) > since || each.strength === strongest)
    .map((each) => ({ ...each, isReplaced: retaken.includes(each) }));
}

/** Each claim's strongest pairs that no stronger one has taken, and each photograph's claims. @param {Claim[]} claims */
function settled(claims) {
  const won = /** @type {Map<Claim, Pair[]>} */ (new Map());
  const claimants = /** @type {Map<Photo, Claim[]>} */ (new Map());
  const all = claims.flatMap((each) => each.pairs);
  const strongestFirst = [...grouped(all, (each) => each.strength)].sort(([one], [other]) => other - one);
  for (const [, pairs] of strongestFirst) {
    const open = pairs.filter(
      (each) => !claimants.has(each.photo) && (each.isReplaced || !won.has(each.claim)),
    );
    for (const [photo, own] of grouped(open, (each) => each.photo))
      claimants.set(
        photo,
        own.map((each) => each.claim),
      );
    const fresh = open.filter((each) => !each.isReplaced);
    for (const [claim, own] of grouped(fresh, (each) => each.claim)) won.set(claim, own);
  }
  return { won, claimants };
}

/** A list that gives one folder and name twice says itself that this is one file. @param {Slot} one @param {Slot} other */
const isRival = (one, other) =>
  one !== other && !(one.list === other.list && one.cell === other.cell && partsOf(one.cell).length > 1);

/** @param {Claim} claim @param {ReturnType<typeof settled>} outcome @returns {Match} */
function matchOf(claim, { won, claimants }) {
  const best =
    won.get(claim) ??
    claim.pairs.filter((each) => each.isReplaced && claimants.get(each.photo)?.includes(claim));
  // A later photograph that no other cell wants may be a retake, or belong to a list still to come.
  const later = claim.pairs.filter(
    (pair) =>
      !claimants.has(pair.photo) &&
      best.some((each) => arrivalOf(pair) > arrivalOf(each) && pair.folders >= each.folders),
  );
  const options = [...grouped([...best, ...later], (each) => each.photo.digest).values()].map(
    ([each]) => each.photo,
  );
  const others = new Set(best.slice(0, 20).flatMap((each) => claimants.get(each.photo) ?? []));
  const rivals = [...others].map((each) => each.slots[0]).filter((each) => isRival(claim.slots[0], each));
  const isGuess = claim.isCommon && best.every((each) => each.strength < BY_A_FOLDER);
  const isCertain = options.length === 1 && !rivals.length && !isGuess;
  return {
    photo: isCertain ? options[0] : undefined,
    options: isCertain ? [] : options,
    rivals,
    slots: claim.slots,
    namesakes: claim.pairs.map((each) => each.photo),
  };
}

/**
 * @param {Model} model
 * @param {readonly List[]} lists
 * @param {readonly Photo[]} photos
 * @param {ReadonlySet<string>} spoilt
 * @returns {Map<string, {slot: Slot, match: Match}>} By the slots' keys.
 */
export function matchAll(model, lists, photos, spoilt) {
  const names = photos.flatMap((photo) => {
    const parts = partsOf(photo.path);
    return [...new Set([parts[0], parts[0].replace(/\.[^.]*$/, "")])].map((name) => ({ name, photo, parts }));
  });
  const byName = grouped(names, (each) => each.name);
  const claims = claimsOf(lists.flatMap((list) => slotsOf(model, list)));
  for (const claim of claims)
    claim.pairs = pairsOf(claim, byName.get(partsOf(claim.slots[0].cell)[0]) ?? [], spoilt);
  for (const alike of grouped(claims, ({ slots: [slot] }) => slot.list.id + partsOf(slot.cell)[0]).values()) {
    for (const claim of alike)
      claim.isCommon = alike.some((each) => each.slots[0].cell !== claim.slots[0].cell);
  }
  const outcome = settled(claims);
  return new Map(
    claims.flatMap((claim) => {
      const match = matchOf(claim, outcome);
      return claim.slots.map((slot) => [slot.key, { slot, match }]);
    }),
  );
}
