// The page's rules, under random sequences of drops, keys, clears, downloads and edits.

import assert from "node:assert/strict";
import test from "node:test";
import fc from "fast-check";
import { batchesOf, gradeOf, gradesOf, isWaiting } from "../../../src/rung/serving/page/cases.js";
import {
  chosen,
  closed,
  openCase,
  opened,
  pendingOf,
  pressed,
  repeated,
  seen,
} from "../../../src/rung/serving/page/deciding.js";
import { downloadOf } from "../../../src/rung/serving/page/download.js";
import { cleared, initial, listOf, withDrop, withResults } from "../../../src/rung/serving/page/files.js";
import { recalled, redone, undone } from "../../../src/rung/serving/page/history.js";
import { messagesOf } from "../../../src/rung/serving/page/messages.js";

const RUNS = { seed: 1, numRuns: 400 };
const PATIENTS = ["ann", "bob", "cy"];
const TARGETS = [
  { target: "short", levels: [1, 2, 3] },
  { target: "long", levels: [1, 1.5, 2, 2.5, 3] },
];
const KEYS = ["1", "2", "3", ".", "5", "Enter", "Enter", "Backspace", "t", "ArrowLeft", "ArrowRight"];

const modelOf = (kind) => ({
  kind,
  targets: TARGETS,
  columns: [{ name: "file", kind: kind === "table" ? "category" : "image" }],
  download_columns: ["graded_on", "error"],
  another_source: { rows: 5, share: 0.2 },
});

/** As the server would read a list of `[patient, file, ...grades]`. */
function listWith(path, lines, drop, isDownload = false) {
  const header = ["patient", "file", "short", "long"];
  const rows = lines.map(([patient, file, ...grades], place) => {
    const recorded = TARGETS.map(({ levels }, target) =>
      grades[target] ? levels.indexOf(grades[target]) : null,
    );
    return {
      number: place + 2,
      place,
      cells: [patient, file, "", ""],
      values: { file },
      fault: "",
      recorded,
      gradedOn: grades[2] ?? "",
    };
  });
  const sheet = {
    header,
    written: header,
    identifier: "patient",
    gradeColumns: header.slice(2),
    isDownload,
    rows,
  };
  return { ...listOf({ file: { name: path }, path, digest: JSON.stringify(lines), drops: [drop] }), sheet };
}

const listFor = (patient, drop) => listWith(`${patient}.csv`, [[patient, `${patient}/left.jpg`]], drop);
const photoAt = (path, digest, drop) => ({ file: {}, path, digest, drops: [drop] });
const rowsOf = (state) => batchesOf(state).flatMap((each) => each.rows);
const listedRows = (state) => batchesOf(state).flatMap((each) => (each.kind === "file" ? each.rows : []));
const ownersOf = (state) =>
  Object.fromEntries(listedRows(state).map((row) => [row.name, row.photos.file?.digest]));

/** The server's part. A photograph whose digest says so cannot be read. */
function graded(state) {
  const rows = rowsOf(state).filter((row) => isWaiting(state, row));
  const resultFor = ({ photos }) => {
    const error = photos.file?.digest.startsWith("bad") ? "cut off" : "";
    return { error, review: "", grades: error ? [] : [{ level: 1 }, { level: 3 }], cells: [2, error] };
  };
  return rows.length ? graded(withResults(state, "", rows, rows.map(resultFor))) : state;
}

/** Each drop is a list of items: `ann.csv`, a folder `ann`, or a lone photograph `ann alone`. */
function afterDrops(drops, state = initial(modelOf("mixed")), first = 0) {
  return drops.reduce((sofar, items, place) => {
    const drop = first + place;
    const lists = items
      .filter((each) => each.endsWith(".csv"))
      .map((each) => listFor(each.slice(0, -4), drop));
    const photos = items
      .filter((each) => !each.endsWith(".csv"))
      .map((each) =>
        photoAt(each.endsWith(" alone") ? "left.jpg" : `${each}/left.jpg`, each.replace(" alone", ""), drop),
      );
    return graded(withDrop(sofar, lists, photos));
  }, state);
}

for (const [drops, owners] of [
  ["ann.csv bob.csv | bob alone | ann alone", { ann: undefined, bob: undefined }],
  ["ann.csv bob.csv | bob alone | ann alone | ann | bob", { ann: "ann", bob: "bob" }],
  ["ann.csv | bob.csv, bob alone", { ann: undefined, bob: "bob" }],
  ["ann.csv | ann alone | ann alone | bob.csv", { ann: undefined, bob: undefined }],
  ["ann.csv, bad alone | ann alone", { ann: "ann" }],
  ["ann.csv | bad alone | ann | bob.csv", { ann: "ann", bob: undefined }],
  ["ann.csv, bad alone | bob.csv, bob alone", { ann: "bad", bob: "bob" }],
  ["ann.csv, ann alone | retake alone", { ann: undefined }],
]) {
  test(drops, () => {
    const items = drops.split(" | ").map((each) => each.split(/, | (?=\w+\.csv)/));
    assert.deepEqual(ownersOf(afterDrops(items)), owners);
  });
}

test("Clear leaves no photograph behind", () => {
  const state = afterDrops([["ann.csv", "ann alone"], ["ann alone"]]);
  assert.deepEqual(ownersOf(afterDrops([["bob.csv"]], cleared(state, batchesOf(state)[0]), 2)), {
    bob: undefined,
  });
});

test("once every list is there, nobody has another's photograph, in any order of drops", () => {
  // A person drops a lone photograph by itself, or together with its own list.
  const drop = fc
    .constantFrom(...PATIENTS)
    .chain((name) =>
      fc.constantFrom(
        [`${name}.csv`],
        [name],
        [`${name} alone`],
        [`${name}.csv`, `${name} alone`],
        [`${name}.csv`, name],
      ),
    );
  const property = fc.property(fc.array(drop, { maxLength: 9 }), (drops) => {
    const arrived = new Set(
      drops
        .flat()
        .filter((each) => !each.endsWith(".csv"))
        .map((each) => each.replace(" alone", "")),
    );
    const state = afterDrops([...drops, ...PATIENTS.map((each) => [`${each}.csv`])]);
    for (const [name, digest] of Object.entries(ownersOf(state))) {
      // Only a patient whose own never came can be the last one left for a lone photograph.
      if (arrived.has(name)) assert.ok(digest === name || digest === undefined, `${name} has ${digest}'s`);
    }
    const mended = afterDrops([PATIENTS], state, 99);
    assert.deepEqual(ownersOf(mended), { ann: "ann", bob: "bob", cy: "cy" });
  });
  fc.assert(property, RUNS);
});

const events = fc.array(
  fc.oneof(
    { arbitrary: fc.tuple(fc.constant("key"), fc.constantFrom(...KEYS), fc.nat(5)), weight: 14 },
    { arbitrary: fc.tuple(fc.constant("see")), weight: 4 },
    { arbitrary: fc.tuple(fc.constant("open"), fc.nat(9)), weight: 2 },
    { arbitrary: fc.tuple(fc.constant("drop"), fc.constantFrom(...PATIENTS), fc.nat(2)), weight: 3 },
    fc.tuple(fc.constantFrom("clear", "download", "edit", "undo", "next day"), fc.nat(9)),
  ),
  { minLength: 30, maxLength: 80 },
);

/** Whose a row is. A loose photograph is its patient's. */
const patientOf = (row) => row.photos.file?.digest ?? row.name;
const gradesByRow = (state) => rowsOf(state).map((row) => gradesOf(state, row));

/** What a key did, checked against what the page showed. `given` follows the person's grades. */
function afterKey(state, key, isHeld, given) {
  const before = openCase(state);
  const pending = pendingOf(state);
  const next = pressed(state, key, isHeld) ?? state;
  if (next.decisions === state.decisions) return next;
  assert.ok(!isHeld, "a held key changed a grade");
  const now = key === "Backspace" ? openCase(next) : before;
  const row = rowsOf(next).find((each) => each.id === now.row.id);
  const level = gradeOf(next, row, now.target);
  const expected = { Enter: pending, Backspace: null };
  assert.equal(level, key in expected ? expected[key] : Number(key) - 1);
  if (level !== null && state.model.kind !== "table") assert.equal(before.seen, row.inputs, "graded unseen");
  assert.deepEqual(gradesByRow(undone(next)), gradesByRow(state));
  assert.deepEqual(gradesByRow(redone(undone(next))), gradesByRow(next));
  given.set(`${patientOf(row)} ${now.target}`, level);
  return next;
}

/** The download, dropped again in reverse order. */
function afterDownload(state, batch, drop, edit) {
  const lines = downloadOf(state, batch).rows.map((row) => row.slice(0, 5));
  const filed = batch.rows.map((row) =>
    gradesOf(state, row).map((each, target) => TARGETS[target].levels[each] ?? ""),
  );
  assert.deepEqual(
    lines.map((each) => each.slice(2, 4)),
    filed,
  );
  return graded(
    withDrop(state, [listWith(`download ${drop}.csv`, lines.map(edit).reverse(), drop, true)], []),
  );
}

function afterEvent(state, [kind, first, second], drop, given) {
  const rows = rowsOf(state);
  const files = batchesOf(state).filter((each) => each.kind === "file");
  const batch = files[first % files.length];
  if (kind === "key") return afterKey(state, first, second === 0, given);
  if (kind === "see") return seen(state, openCase(state)?.row.inputs);
  if (kind === "open") return rows.length ? opened(state, rows, rows[first % rows.length]) : state;
  if (kind === "drop")
    return afterDrops([[[`${first}.csv`], [first], [`${first}.csv`, first]][second]], state, drop);
  if (kind === "undo") return state.past.length ? redone(undone(state)) : state;
  if (kind === "next day") {
    const edits = ["decisions", "choices"].flatMap((part) =>
      [...state[part]].map(([key, after]) => ({ part, key, after })),
    );
    return recalled(initial(state.model), JSON.parse(JSON.stringify(edits)));
  }
  if (!batch) return state;
  if (kind === "clear") return cleared(closed(state), batch);
  if (kind === "download") return afterDownload(state, batch, drop, (line) => line);
  // A grade that is corrected in a spreadsheet counts there, also in a browser that knows nothing.
  const fresh = afterDownload({ ...state, lists: batch.lists }, batch, drop, ([patient, file, , long]) => [
    patient,
    file,
    3,
    long,
  ]);
  const [row] = batchesOf({ ...fresh, decisions: new Map() }).findLast((each) => each.kind === "file").rows;
  assert.equal(gradeOf({ ...fresh, decisions: new Map() }, row, 0), 2);
  return state;
}

for (const kind of ["table", "image", "mixed"]) {
  test(`with a model of kind ${kind}, what is recorded was shown, and is never lost`, () => {
    let count = 0;
    const property = fc.property(events, (sequence) => {
      const given = new Map();
      let state = afterDrops([["ann.csv", "ann"]], initial(modelOf(kind)));
      state = opened(state, rowsOf(state), rowsOf(state)[0]);
      for (const [place, event] of sequence.entries()) state = afterEvent(state, event, place + 1, given);
      const all = afterDrops([PATIENTS.flatMap((each) => [`${each}.csv`, each])], state, 99);
      for (const row of rowsOf(all)) {
        const expected = TARGETS.map((_, target) => given.get(`${patientOf(row)} ${target}`) ?? null);
        assert.deepEqual(gradesOf(all, row), expected);
      }
      count += given.size;
    });
    fc.assert(property, RUNS);
    assert.ok(count > RUNS.numRuns, "too few grades were given to show anything");
  });
}

test("a chosen photograph is that row's alone", () => {
  const state = afterDrops([["ann.csv"], ["bob.csv"], ["ann alone"]]);
  const [row] = rowsOf(state);
  const [{ match }] = row.matches;
  assert.deepEqual(ownersOf(chosen(state, row, match, match.options[0])), { ann: "ann", bob: undefined });
});

test("a lone photograph is no retake where its list has that name for others", () => {
  const list = listWith(
    "all.csv",
    [
      ["ann", "ann/left.jpg"],
      ["bad", "bad/left.jpg"],
    ],
    0,
  );
  const state = afterDrops(
    [["ann", "bad"], ["cy alone"]],
    withDrop(initial(modelOf("image")), [list], []),
    1,
  );
  assert.deepEqual(ownersOf(state), { ann: "ann", bad: undefined });
});

test("a download's grade stays with its own photograph, and not with the next day's", () => {
  const download = listWith("graded.csv", [["ann", "ann/left.jpg", 1, "", "ann/left.jpg [monday]"]], 0, true);
  const tuesday = withDrop(initial(modelOf("image")), [download], [photoAt("ann/left.jpg", "tuesday", 1)]);
  assert.deepEqual(ownersOf(tuesday), { ann: undefined });
  assert.equal(downloadOf(tuesday, batchesOf(tuesday)[0]).rows[0][4], "ann/left.jpg [monday]");
  assert.deepEqual(ownersOf(withDrop(tuesday, [], [photoAt("ann/left.jpg", "monday", 2)])), {
    ann: "monday",
  });
});

test("an edit that empties or spoils a grade is not passed over", () => {
  let state = afterDrops([["ann.csv"]], initial(modelOf("table")));
  state = pressed(opened(state, rowsOf(state), rowsOf(state)[0]), "3", false);
  const emptied = withDrop(state, [listWith("a.csv", [["ann", "ann/left.jpg"]], 1, true)], []);
  const [, batch] = batchesOf(emptied);
  assert.match(messagesOf(emptied, batch).join(), /ann has 3, in place of no grade/);
  const mistyped = withDrop(state, [listWith("b.csv", [["ann", "ann/left.jpg", "hihg"]], 1, true)], []);
  assert.equal(gradeOf(mistyped, rowsOf(mistyped)[1], 0), null);
});

test("a redone grade goes on, as the key did", () => {
  const state = afterDrops([["ann.csv"]], initial(modelOf("table")));
  const next = pressed(opened(state, rowsOf(state), rowsOf(state)[0]), "3", false);
  assert.deepEqual(repeated(undone(next)).open, next.open);
});
