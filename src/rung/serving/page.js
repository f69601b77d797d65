"use strict";
// Whatever comes from a user or a model enters the page as text, never as markup.

const CARDS_AT_ONCE = 60;
const MOST_BARS = 16;
const TABLE_FILE = /\.(csv|tsv|txt|jsonl?|xlsx?)$/i;

const byId = (id) => document.getElementById(id);
let model;
let token = "";
let results = [];
let shownCount = CARDS_AT_ONCE;
let batchCount = 0;
let queue = Promise.resolve();

function make(tag, className, ...children) {
  const element = document.createElement(tag);
  if (className) element.className = className;
  element.append(...children.filter((child) => child != null));
  return element;
}

const percent = (share) => (share > 0 && share < 0.005 ? "<1%" : `${Math.round(100 * share)}%`);
const counted = (count, thing) => `${count.toLocaleString("en")} ${thing}${count === 1 ? "" : "s"}`;
// By place, since Python and JavaScript spell some levels differently, as True or 1.0.
const chances = (row) => Object.keys(row).filter((key) => key.startsWith("p_")).slice(-model.levels.length).map((key) => row[key]);
const placeOf = (level) => model.levels.indexOf(level);

async function ask(path, options = {}) {
  const headers = token ? { Authorization: `Bearer ${token}` } : {};
  let response;
  try {
    response = await fetch(path, { ...options, headers: { ...headers, ...options.headers } });
  } catch {
    throw new Error("The server does not answer. Check that it is still running.");
  }
  const content = await response.json().catch(() => ({}));
  if (response.ok) return content;
  if (response.status === 409) {
    content.detail = "The server now has another model, so nothing was graded. Download the results that you need, and reload this page.";
  }
  throw Object.assign(new Error(content.detail ?? `The server answered ${response.status}.`), { status: response.status });
}

// The fingerprint makes a server that was restarted with another model refuse the request.
const predict = (switches, options) =>
  ask(`predict?${new URLSearchParams({ ...switches, model: model.fingerprint })}`, { method: "POST", ...options });

function complain(text, className = "problem") {
  const isNew = [...byId("problems").children].every((each) => each.textContent !== text);
  if (isNew) byId("problems").append(make("p", className, text));
}

// The form

// Every field but a file's is plain text, which the server reads as it reads a file's cell.
// A browser's own fields for numbers, dates and choices change what was typed.
function fieldFor(column, place) {
  let field = Object.assign(make("input"), { autocomplete: "off" });
  let choices = null;
  if (column.kind === "category") {
    choices = Object.assign(make("datalist", "", ...column.values.map((value) => new Option(value))), { id: `choices-${place}` });
    field.setAttribute("list", choices.id);
  } else if (column.kind === "text" || column.kind === "vector") {
    field = Object.assign(make("textarea"), { rows: model.kind === "text" ? 5 : 3, dir: "auto" });
  } else if (column.kind === "number") {
    field.placeholder = `typically ${column.typical}`;
  } else if (column.kind === "date") {
    field.placeholder = "such as 2024-03-31";
  } else {
    field.type = "file";
  }
  return make("label", field.matches("textarea, [type=file]") ? "wide" : "", make("span", "", column.name), field, choices);
}

function asBase64(file) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(reader.result);
    reader.onerror = () => reject(new Error(`${file.name} cannot be read.`));
    reader.readAsDataURL(file);
  });
}

// A file, a text, or null.
const entryOf = (field) => (field.type === "file" ? field.files[0] : field.value) || null;

async function gradeForm(entries) {
  const values = await Promise.all(entries.map((each) => (each instanceof File ? asBase64(each) : each)));
  const row = Object.fromEntries(model.columns.map((column, place) => [column.name, values[place]]));
  const answer = await predict(
    { explain: model.has_reasons, heatmaps: true },
    { headers: { "Content-Type": "application/json" }, body: JSON.stringify({ rows: [row] }) },
  );
  const text = entries.filter(Boolean).map((each) => each.name ?? each).join(" · ");
  add(answer, () => (text.length > 140 ? `${text.slice(0, 140)}…` : text || "An empty form"));
}

// Files

function upload(files, switches = {}) {
  if (files.reduce((size, file) => size + file.size, 0) > model.limits.body_bytes) {
    throw new Error(`That is over ${model.limits.body_bytes / 1e6} MB. Send less at a time.`);
  }
  const body = new FormData();
  for (const file of files) body.append("files", file);
  return predict(switches, { body });
}

async function gradeFiles(files) {
  const table = files.find((file) => TABLE_FILE.test(file.name));
  if (table || model.kind !== "image") {
    const name = (row) => {
      const [key, value] = Object.entries(row)[0];
      return key === "row" ? `${table.name}, row ${value}` : `${value}`;
    };
    return add(await upload(files), name);
  }
  for (const [done, file] of files.entries()) {
    showProgress(`Grading ${done + 1} of ${files.length}: ${file.name}`, done / files.length);
    try {
      add(await upload([file], { heatmaps: true }), () => file.name);
    } catch (error) {
      if (error.status === 409) throw error;
      add({ predictions: [{ prediction: null, error: error.message }] }, () => file.name);
    }
  }
}

function showProgress(text, share) {
  byId("doing").textContent = text;
  byId("progress").hidden = !text;
  if (share) byId("progress").value = share;
  else byId("progress").removeAttribute("value");
}

function run(work) {
  queue = queue.then(async () => {
    byId("problems").replaceChildren();
    showProgress("Grading…");
    batchCount += 1;
    try {
      await work();
      byId("summary").focus();
    } catch (error) {
      complain(error.message);
    }
    showProgress("");
  });
}

// The results

function add(answer, nameOf) {
  for (const warning of answer.warnings ?? []) complain(warning, "review");
  for (const row of answer.predictions) {
    const place = placeOf(row.prediction);
    // How many levels off the grade is expected to be. A row for review or with no grade comes first.
    const spread = row.error ? 0 : chances(row).reduce((sum, share, level) => sum + share * Math.abs(level - place), 0);
    const doubt = spread + model.levels.length * (row.error ? 2 : row.review ? 1 : 0);
    results.push({ row, place, doubt, name: nameOf(row), batch: batchCount });
  }
  draw();
}

const ORDERS = {
  newest: (a, b) => b.batch - a.batch,
  highest: (a, b) => b.place - a.place || b.row.expected - a.row.expected,
  lowest: (a, b) => (a.place < 0) - (b.place < 0) || a.place - b.place || a.row.expected - b.row.expected,
  doubt: (a, b) => b.doubt - a.doubt,
};
const sorted = () => [...results].sort(ORDERS[byId("sort").value]);

function bars({ row, place }) {
  const shares = chances(row);
  const first = Math.max(0, Math.min(place - MOST_BARS / 2, shares.length - MOST_BARS));
  const cells = shares.slice(first, first + MOST_BARS).flatMap((share, offset) => {
    const level = first + offset;
    const isInside = "lower" in row && placeOf(row.lower) <= level && level <= placeOf(row.upper);
    const mark = level === place ? "chosen" : isInside ? "inside" : "";
    const fill = make("div", `fill ${mark}`);
    fill.style.width = `${100 * share}%`;
    return [make("span", mark, `${model.levels[level]}`), make("div", "track", fill), make("span", `share ${mark}`, percent(share))];
  });
  return make("div", "levels", ...cells);
}

function picture(content, caption) {
  if (!content) return null;
  const image = Object.assign(make("img"), { src: `data:image/jpeg;base64,${content}`, alt: caption });
  return make("figure", "", image, make("figcaption", "quiet", caption));
}

function reasons(text) {
  const items = [...text.matchAll(/(.*?) \(([+-])(\d+\.\d\d)\)(?:; |$)/gs)].map(([, what, sign, size]) =>
    make("li", "", make("span", "", what), make("b", "", `${sign === "+" ? "▲ raises" : "▼ lowers"} by ${size}`)),
  );
  return make("ul", "reasons", ...items);
}

function card(result) {
  const { row, name } = result;
  const title = Object.assign(make("h3", "", name), { dir: "auto" });
  if (row.error) return make("li", "card", title, make("p", "problem", `No grade. ${row.error}`));
  const span = row.lower === row.upper ? `${row.lower}` : `${row.lower} to ${row.upper}`;
  return make(
    "li",
    "card",
    title,
    ...(row.pictures ?? []).map((each) =>
      make("div", "pictures", picture(each.image, model.kind === "image" ? "As the model saw it" : each.column), picture(each.heat_map, "Blue and green raised the grade")),
    ),
    make("p", `grade ${row.review ? "doubted" : ""}`, typeof row.prediction === "number" ? `Grade ${row.prediction}` : `${row.prediction}`),
    "lower" in row ? make("p", "quiet", `${percent(model.coverage)} interval: ${span}`) : null,
    row.review ? make("p", "review", make("b", "", "A person should look: "), `${row.review}.`) : null,
    row.refer ? make("p", "refer", make("b", "", "Refer: "), "at_most" in model.referral ? `it may be ${model.referral.at_most} or lower.` : `it may be ${model.referral.at_least} or higher.`) : null,
    bars(result),
    row.reasons ? reasons(row.reasons) : null,
  );
}

function draw() {
  const count = (key) => results.filter(({ row }) => row[key]).length;
  const flagged = { refer: "to refer", review: "for review", error: "with no grade" };
  const parts = Object.entries(flagged).flatMap(([key, words]) => (count(key) ? `${count(key)} ${words}` : []));
  byId("summary").textContent = [counted(results.length, "result"), ...parts].join(" · ");
  byId("results").hidden = !results.length;
  byId("cards").replaceChildren(...sorted().slice(0, shownCount).map((each) => (each.card ??= card(each))));
  byId("more").hidden = results.length <= shownCount;
}

function csvCell(value) {
  const isFormula = typeof value === "string" && /^(\s*[=+\-@]|[\t\r])/.test(value);
  const text = `${isFormula ? "'" : ""}${value ?? ""}`;
  return /[",;\r\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
}

function download() {
  const rows = sorted().map(({ row, name }) => {
    const entries = Object.entries(row).filter(([key]) => key !== "pictures");
    return new Map([["name", name], ...entries.slice(entries.findIndex(([key]) => key === "prediction"))]);
  });
  const keys = [...new Set(rows.flatMap((row) => [...row.keys()]))];
  const lines = [keys, ...rows.map((row) => keys.map((key) => row.get(key)))].map((line) => line.map(csvCell).join(","));
  // The mark at the start tells Excel that this is UTF-8.
  const href = URL.createObjectURL(new Blob([`\ufeff${lines.join("\n")}\n`], { type: "text/csv" }));
  Object.assign(make("a"), { href, download: "grades.csv" }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

// The start

async function open() {
  try {
    model = await ask("model");
  } catch (error) {
    byId("unlock").hidden = error.status !== 401;
    if (error.status !== 401 || token) complain(error.status === 401 ? "That is not the token." : error.message);
    return;
  }
  const isImage = model.kind === "image";
  const hasImages = model.columns.some((column) => column.kind === "image");
  const levels = model.levels.length > MOST_BARS ? [model.levels[0], "…", model.levels.at(-1)] : model.levels;
  document.title = byId("title").textContent = model.target === "label" ? "Grading" : `Grading: ${model.target}`;
  byId("scale").textContent = `From lowest to highest: ${levels.join(", ")}`;
  byId("fields").replaceChildren(...(isImage ? [] : model.columns.map(fieldFor)));
  byId("invitation").textContent = isImage ? "Drop photographs here, or click to choose them" : "Or drop a CSV file here, or click to choose one";
  byId("hint").textContent = isImage
    ? "One or many. To name them by a list, add its CSV file."
    : `Up to ${counted(model.limits.rows, "row")}, with the same columns${hasImages ? ", and the images that they name" : ""}.`;
  byId("drop").classList.toggle("large", isImage);
  byId("one").hidden = isImage;
  byId("unlock").hidden = true;
  byId("inputs").hidden = false;
  byId("problems").replaceChildren();
}

function on(target, event, handle) {
  target.addEventListener(event, (found) => {
    found.preventDefault();
    handle(found);
  });
}

on(byId("unlock"), "submit", () => {
  token = byId("token").value.trim();
  open();
});
on(byId("one"), "submit", () => {
  // Taken now, since the form may change while earlier requests are graded.
  const entries = [...byId("fields").querySelectorAll("input, textarea")].map(entryOf);
  run(() => gradeForm(entries));
});
on(byId("files"), "change", ({ target }) => {
  const files = [...target.files];
  target.value = "";
  if (files.length) run(() => gradeFiles(files));
});
// On the whole page, or a file that misses the box would replace the page and its results.
on(document, "dragover", () => byId("drop").classList.add("over"));
on(document, "dragleave", () => byId("drop").classList.remove("over"));
on(document, "drop", ({ dataTransfer, target }) => {
  const files = [...dataTransfer.files];
  byId("drop").classList.remove("over");
  if (target.matches("#fields [type=file]")) target.files = dataTransfer.files;
  else if (model && files.length) run(() => gradeFiles(files));
});
on(byId("sort"), "change", draw);
on(byId("download"), "click", download);
on(byId("more"), "click", () => {
  shownCount += CARDS_AT_ONCE;
  draw();
});
on(byId("clear"), "click", () => {
  [results, shownCount] = [[], CARDS_AT_ONCE];
  draw();
});
open();
