// The batches and their rows, as they follow from the files that are present.

import { identifierOf, matchAll, ownerOf, rowId, slotKey } from "./matching.js";
import { imageColumns, targetsOf } from "./model.js";
import { counter, keyOf, remembering } from "./values.js";

/** In place of a level, for a text in a download that names none. */
export const OFF_THE_SCALE = -1;
const CHARACTERS_OF_AN_OWN_TEXT = 40;
/** @type {WeakMap<List, Row[]>} */
const plainRows = new WeakMap();
const matched = remembering(matchAll);

/** @param {Record<string, Value>} values @param {Record<string, Photo>} photos */
const inputsOf = (values, photos) =>
  keyOf(Object.entries(values).map(([name, value]) => photos[name]?.digest ?? value));

/** A list's rows, before any has its photographs. @param {List} list @returns {Row[]} */
function rowsOf(list) {
  const count = counter();
  const rowOf = (/** @type {SheetRow} */ row) => {
    const name = identifierOf(list.sheet, row);
    const inputs = inputsOf(row.values, {});
    const isOwn = Object.values(row.values).some((each) => String(each).length >= CHARACTERS_OF_AN_OWN_TEXT);
    // Without a name, equal rows of two files are different cases.
    const whose = ownerOf(name) || (isOwn ? "" : list.digest);
    const key = keyOf(whose, inputs, count(whose + inputs));
    return { ...row, id: rowId(list, row), name, key, inputs, photos: {}, matches: [] };
  };
  const rows = plainRows.get(list) ?? (list.sheet?.rows ?? []).map(rowOf);
  plainRows.set(list, rows);
  return rows;
}

/**
 * The person's choice holds while that photograph is there, unless it is clearly another row's.
 * A download's row takes no other photograph than its own, unless the person says so.
 * @param {{slot: Slot, match: Match}} found @param {State["choices"]} choices @param {Set<Photo>} certain
 */
function photoOf({ slot, match }, choices, certain) {
  const { gradedOn } = slot.row;
  const chosen = (gradedOn ? [slot] : match.slots).map((each) => choices.get(each.key)).find(Boolean);
  const isOffered = (/** @type {Photo} */ photo) =>
    !(chosen?.startsWith("not ") && chosen.includes(photo.digest));
  const options = (match.photo ? [match.photo] : match.options).filter(isOffered);
  const own = match.namesakes.find(
    (each) => each.digest === chosen && (each === match.photo || !certain.has(each)),
  );
  const filed = gradedOn
    ? match.namesakes.find((each) => gradedOn.includes(each.digest) && isOffered(each))
    : undefined;
  const photo = own ?? filed ?? (match.photo && !gradedOn ? options[0] : undefined);
  return { photo, options: photo ? [] : options, isInDoubt: !photo && options.length > 0 };
}

/** @param {Model} model @param {Row} row @param {(Row["matches"][number] & {photo?: Photo})[]} matches @returns {Row} */
function withPhotos(model, row, matches) {
  if (!matches.length) return row;
  const photos = Object.fromEntries(
    matches.flatMap(({ slot, photo }) => (photo ? [[slot.column, photo]] : [])),
  );
  const isAlone = model.kind === "image";
  const found = { ...row, name: row.name || (isAlone ? matches[0].slot.cell : ""), photos, matches };
  const lacking = matches.find((each) => !each.photo);
  if (lacking) {
    const fault = lacking.isInDoubt
      ? `It is not certain which photograph ${lacking.slot.cell} is. Say which.`
      : `The photograph ${lacking.slot.cell} is missing. Drop it here.`;
    return { ...found, fault: row.fault || fault, key: `waiting ${row.id}` };
  }
  const inputs = inputsOf(row.values, photos);
  // A grade of a photograph alone follows it from list to list.
  return { ...found, inputs, key: isAlone ? inputs : keyOf(ownerOf(row.name), inputs) };
}

/** The layout of a batch that is no file. @param {Model} model @param {string[]} names @param {string | null} identifier @returns {Layout} */
function layoutOf(model, names, identifier) {
  const gradeColumns = targetsOf(model).map((each) => each.target);
  const header = [...names, ...gradeColumns];
  return { header, written: header, identifier, gradeColumns, days: {}, separator: ",", decimal: "." };
}

/** @param {Model} model @param {Entry} entry @param {string} name @param {string[]} own @param {number} place @returns {Row} */
function ownRow(model, entry, name, own, place) {
  const recorded = targetsOf(model).map(() => null);
  const inputs = inputsOf(entry.values, entry.photos);
  const cells = [...own, ...recorded.map(() => "")];
  return {
    ...entry,
    key: inputs,
    name,
    number: place + 1,
    place,
    cells,
    inputs,
    recorded,
    gradedOn: "",
    fault: "",
    matches: [],
  };
}

/** @param {Model} model @param {Photo[]} photos @returns {Batch} */
function looseBatch(model, photos) {
  const [column] = imageColumns(model);
  const count = counter();
  const rows = photos.map((photo, place) => {
    const { digest, path } = photo;
    const number = count(path);
    const entry = {
      id: `photos ${keyOf(digest, path)}`,
      values: { [column]: path },
      photos: { [column]: photo },
    };
    return ownRow(model, entry, number > 1 ? `${path} (${number})` : path, [path], place);
  });
  return {
    id: "photos",
    kind: "photos",
    name: "Photographs",
    lists: [],
    rows,
    ...layoutOf(model, [column], column),
  };
}

/** @param {Model} model @param {readonly Entry[]} entries @returns {Batch} */
function formBatch(model, entries) {
  const rows = entries.map((entry, place) => {
    const cells = model.columns.map(({ name, kind }) => {
      const text = String(entry.values[name] ?? "");
      return kind === "image" && text.startsWith("data:") ? "(image)" : text;
    });
    return { ...ownRow(model, entry, `Case ${place + 1}`, cells, place), key: entry.id };
  });
  const names = model.columns.map((each) => each.name);
  return { id: "form", kind: "form", name: "The form", lists: [], rows, ...layoutOf(model, names, null) };
}

/** @param {Model} model @param {List[]} lists @returns {Batch} */
function textsBatch(model, lists) {
  const names = lists[0]?.sheet?.header.slice(0, 2) ?? [];
  const rows = lists.map((list, place) => {
    const [row] = rowsOf(list);
    return { ...row, name: list.path, number: place + 1, cells: [list.path, ...row.cells.slice(1)] };
  });
  return { id: "texts", kind: "texts", name: "Texts", lists, rows, ...layoutOf(model, names, names[0]) };
}

/** The photographs that no row has, and that no retake has replaced. @param {State["photos"]} photos @param {State["spoilt"]} spoilt @param {Row[]} rows */
function unclaimed(photos, spoilt, rows) {
  const used = rows.flatMap((row) => Object.values(row.photos));
  const replaced = rows
    .flatMap((row) => row.matches.filter(({ slot }) => row.photos[slot.column]))
    .flatMap(({ match }) => match.namesakes.filter((each) => spoilt.has(each.digest)));
  const digests = new Set([...used, ...replaced].map((each) => each.digest));
  return photos.filter((each) => !digests.has(each.digest));
}

/** @param {Model} model @param {List[]} lists @param {ReturnType<typeof matchAll>} all @param {State["choices"]} choices @returns {Batch[]} */
function fileBatches(model, lists, all, choices) {
  const certain = new Set([...all.values()].flatMap(({ match }) => match.photo ?? []));
  const count = counter();
  return lists.map((list) => {
    const matchesOf = (/** @type {Row} */ row) =>
      imageColumns(model)
        .flatMap((column) => all.get(slotKey(list, row, column)) ?? [])
        .map((each) => ({ ...each, ...photoOf(each, choices, certain) }));
    const rows = all.size ? rowsOf(list).map((row) => withPhotos(model, row, matchesOf(row))) : rowsOf(list);
    const plain = lists.some((each) => each !== list && each.file.name === list.file.name)
      ? list.path
      : list.file.name;
    const number = count(plain);
    const name = number > 1 ? `${plain} (${number})` : plain;
    return {
      ...(list.sheet ?? layoutOf(model, [], null)),
      id: list.id,
      kind: "file",
      name,
      lists: [list],
      rows,
    };
  });
}

const derived = remembering(
  /**
   * @param {Model} model @param {State["lists"]} lists @param {State["photos"]} photos @param {State["entries"]} entries
   * @param {State["spoilt"]} spoilt @param {State["choices"]} choices @param {State["removed"]} removed
   */
  (model, lists, photos, entries, spoilt, choices, removed) => {
    const tables = lists.filter((list) => !list.sheet?.isText);
    const texts = lists.filter((list) => list.sheet?.isText);
    const files = fileBatches(model, tables, matched(model, lists, photos, spoilt), choices);
    const loose = unclaimed(
      photos,
      spoilt,
      files.flatMap((each) => each.rows),
    );
    const alone = model.kind === "image" ? [looseBatch(model, loose)] : [];
    const batches = [...files, textsBatch(model, texts), ...alone, formBatch(model, entries)]
      .map((batch) => ({ ...batch, rows: batch.rows.filter((row) => !removed.has(row.id)) }))
      .filter((batch) => batch.kind === "file" || batch.rows.length);
    const places = batches.flatMap((batch) => batch.rows.map((row) => ({ batch, row })));
    return { batches, loose, places, byId: new Map(places.map((each) => [each.row.id, each])) };
  },
);

/** @param {State} state */
const derivedFrom = ({ model, lists, photos, entries, spoilt, choices, removed }) =>
  derived(model, lists, photos, entries, spoilt, choices, removed);

/** @param {State} state @returns {Batch[]} */
export const batchesOf = (state) => derivedFrom(state).batches;

/** @param {State} state */
export const loosePhotos = (state) => derivedFrom(state).loose;

/** @param {State} state */
export const shownBatch = (state) =>
  batchesOf(state).find((each) => each.id === state.shown) ?? batchesOf(state).at(-1);

/** @param {State} state @param {Stop} stop @returns {{batch: Batch, row: Row} | undefined} */
export function located(state, { id, key }) {
  const { byId, places } = derivedFrom(state);
  return byId.get(id) ?? (state.removed.has(id) ? undefined : places.find(({ row }) => row.key === key));
}

/** @param {Row} row */
export const nameOf = (row) => row.name || `Row ${row.number}`;

/** @param {State} state @param {Row} row */
export const resultOf = (state, row) => (row.fault ? undefined : state.results.get(row.inputs));

/** @param {State} state @param {Row} row */
export const errorOf = (state, row) => row.fault || resultOf(state, row)?.error || "";

/** @param {State} state @param {Row} row */
export const isWaiting = (state, row) => !row.fault && !state.results.has(row.inputs);

/** The model's grade, unless it is withheld. @param {State} state @param {Row} row @param {number} target */
export function trusted(state, row, target) {
  const result = resultOf(state, row);
  return result?.review ? undefined : result?.grades[target];
}

/** @param {Row} row @param {number} target */
export const decisionKey = (row, target) => `${row.key} ${target}`;

/**
 * The person's grade: the one given here, unless the file was edited since.
 * @param {State} state @param {Row} row @param {number} target @returns {Grade}
 */
export function gradeOf(state, row, target) {
  const recorded = row.recorded[target];
  const decision = state.decisions.size ? state.decisions.get(decisionKey(row, target)) : undefined;
  if (decision && (recorded === null || decision.was.includes(recorded))) return decision.level;
  return recorded === OFF_THE_SCALE ? null : recorded;
}

/** @param {State} state @param {Row} row */
export const gradesOf = (state, row) => row.recorded.map((_, target) => gradeOf(state, row, target));
