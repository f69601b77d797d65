// Helpers for values that are never changed.

const SEEDS = [0x9e3779b1, 0x85ebca77, 0xc2b2ae3d];

/**
 * A hash of 96 bits. A browser's own is missing on any address but localhost or HTTPS.
 * @param {Uint8Array | string} content
 */
export function digestOf(content) {
  const isText = typeof content === "string";
  let [a, b, c] = SEEDS.map((each) => each | 0);
  for (let place = 0; place < content.length; place += 1) {
    const unit = isText ? content.charCodeAt(place) : content[place];
    a = (stirred(a ^ unit, SEEDS[0]) + c) | 0;
    b = (stirred(b ^ unit, SEEDS[1]) + a) | 0;
    c = (stirred(c ^ unit, SEEDS[2]) + b) | 0;
  }
  return [a, b, c].map((each) => (stirred(each, SEEDS[0]) >>> 0).toString(36).padStart(7, "0")).join("");
}

/** @param {number} value @param {number} factor */
function stirred(value, factor) {
  const product = Math.imul(value, factor);
  return product ^ (product >>> 15);
}

/** @param {unknown[]} parts */
export const keyOf = (...parts) => digestOf(JSON.stringify(parts));

/**
 * A function that answers from memory while its arguments stay the same.
 * @template {unknown[]} A
 * @template R
 * @param {(...given: A) => R} work
 * @returns {(...given: A) => R}
 */
export function remembering(work) {
  /** @type {{given: A, answer: R} | undefined} */
  let last;
  return (...given) => {
    if (!last || given.some((each, place) => each !== last?.given[place]))
      last = { given, answer: work(...given) };
    return last.answer;
  };
}

/**
 * A copy with these entries. One that is undefined is taken out.
 * @template K, V
 * @param {ReadonlyMap<K, V>} map
 * @param {Iterable<readonly [K, V | undefined]>} entries
 * @returns {ReadonlyMap<K, V>}
 */
export function withEntries(map, entries) {
  const copy = new Map(map);
  for (const [key, value] of entries) {
    if (value === undefined) copy.delete(key);
    else copy.set(key, value);
  }
  return copy;
}

/** @param {ReadonlySet<string>} set @param {string} item */
export const without = (set, item) => new Set([...set].filter((each) => each !== item));

/**
 * @template T, K
 * @param {Iterable<T>} items
 * @param {(item: T) => K} keyOfItem
 */
export function grouped(items, keyOfItem) {
  const groups = /** @type {Map<K, T[]>} */ (new Map());
  for (const item of items) {
    const key = keyOfItem(item);
    if (!groups.get(key)?.push(item)) groups.set(key, [item]);
  }
  return groups;
}

/** Counts how often it has been given each text. */
export function counter() {
  const counts = /** @type {Map<string, number>} */ (new Map());
  return (/** @type {string} */ text) => {
    const count = (counts.get(text) ?? 0) + 1;
    counts.set(text, count);
    return count;
  };
}
