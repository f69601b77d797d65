// Bringing in files and folders, of whatever kinds and in whatever order.

import { byId } from "./dom.js";
import { listOf, remarked, withDrop, withReading } from "./files.js";
import { imageColumns } from "./model.js";
import { readSheet, unreadable } from "./server.js";
import { change, current } from "./store.js";
import { digestOf } from "./values.js";
import { listing, reasonOf } from "./words.js";

/** @typedef {{file: File, path: string}} Found */
/** @typedef {{lists: List[], photos: Photo[], strays: string[], problems: string[]}} Haul */

const PHOTO = /\.(jpe?g|jfif|png|tiff?|bmp|webp|gif|hei[cf]|dcm|dicom)$/i;
const CLUTTER = /(^|\/)(\.[^/]+|__macosx)(\/|$)|(^|\/)(thumbs\.db|desktop\.ini|dicomdir)$/i;
const DOCUMENT = /\.(pdf|docx?|pptx?|odt|rtf|md|html?|exe|mp[34]|mov)$/i;
const MOST_BYTES = 500e6;
let queue = Promise.resolve();
let dropCount = 0;

/** @param {FileSystemEntry} entry @returns {Promise<Found[]>} */
async function filesUnder(entry) {
  if (entry.isFile) {
    const file = await new Promise((resolve, reject) =>
      /** @type {FileSystemFileEntry} */ (entry).file(resolve, reject),
    );
    return [{ file, path: entry.fullPath.slice(1) }];
  }
  const reader = /** @type {FileSystemDirectoryEntry} */ (entry).createReader();
  const found = [];
  for (;;) {
    // It gives a hundred at a time.
    const entries = await new Promise((resolve, reject) => reader.readEntries(resolve, reject));
    if (!entries.length) return found;
    for (const each of entries) found.push(...(await filesUnder(each)));
  }
}

/** @param {Found} found @param {number[]} drops @returns {Promise<Arrival & {isPhoto: boolean}>} */
export async function arrivalOf({ file, path }, drops) {
  const buffer = await file.arrayBuffer().catch(() => Promise.reject(unreadable(file)));
  const content = new Uint8Array(buffer);
  // Scanners often give their files no extension.
  const start = String.fromCharCode(...content.subarray(0, 132));
  const isPhoto = PHOTO.test(path) || /^(\xff\xd8\xff|\x89PNG|.{128}DICM)/s.test(start);
  // A list is copied, since its download may be saved over it.
  return {
    file: isPhoto ? file : new File([content], file.name),
    path,
    digest: digestOf(content),
    drops,
    isPhoto,
  };
}

/** @param {List} list @returns {Promise<List>} */
const read = (list) =>
  readSheet(list.file, list.answers).then(
    (sheet) => ({ ...list, sheet, problem: "" }),
    (error) => ({ ...list, problem: reasonOf(error) }),
  );

/** @param {{name: string, content: string}} entry Of an archive. @returns {Found} */
function unpacked({ name, content }) {
  const bytes = Uint8Array.from(atob(content), (each) => each.charCodeAt(0));
  return { path: name, file: new File([bytes], name.split("/").at(-1) ?? name) };
}

/** @param {Found} found @param {number[]} drops @param {Haul} haul */
async function gather(found, drops, haul) {
  if (DOCUMENT.test(found.path)) return haul.strays.push(found.path);
  if (found.file.size > MOST_BYTES) throw new Error(`${found.path} is too large for the page.`);
  const { isPhoto, ...arrival } = await arrivalOf(found, drops);
  if (isPhoto)
    return imageColumns(current().model).length ? haul.photos.push(arrival) : haul.strays.push(found.path);
  const list = await read(listOf(arrival));
  if (!list.sheet?.files) return haul.lists.push(list);
  dropCount += 1;
  return gatherAll(list.sheet.files.map(unpacked), [...drops, dropCount], haul);
}

/** @param {Found[]} found @param {number[]} drops @param {Haul} haul @returns {Promise<void>} */
async function gatherAll(found, drops, haul) {
  const wanted = found.filter(({ path }) => !CLUTTER.test(path));
  wanted.sort((a, b) => a.path.localeCompare(b.path, "en", { numeric: true }));
  for (const each of wanted)
    await gather(each, drops, haul).catch((error) => haul.problems.push(reasonOf(error)));
}

/** @param {Found[]} found */
async function take(found) {
  /** @type {Haul} */
  const haul = { lists: [], photos: [], strays: [], problems: [] };
  dropCount += 1;
  await gatherAll(found, [dropCount], haul);
  const remarks = haul.problems.slice(0, 3);
  if (haul.strays.length)
    remarks.push(`Left out, since this model cannot read them: ${listing(haul.strays)}.`);
  if (!remarks.length && !haul.lists.length && !haul.photos.length)
    remarks.push("That holds no files to grade.");
  change((state) => remarked(withDrop(state, haul.lists, haul.photos), remarks.join(" ")));
  // An idle form would keep the table below the fold.
  const form = byId("one", HTMLDetailsElement);
  const isIdle = !byId("latest").hasChildNodes() && !form.matches(":focus-within");
  if (haul.lists.length && isIdle) form.open = false;
}

/** One drop after the other. @param {() => Promise<unknown>} work */
function inTurn(work) {
  queue = queue.then(async () => {
    byId("drop").ariaBusy = "true";
    await work().catch((error) => change(remarked, `That could not be brought in. ${reasonOf(error)}`));
    byId("drop").ariaBusy = null;
  });
}

/** @param {List} list @param {Record<string, string>} answers Further ones. */
export const readAgain = (list, answers) =>
  inTurn(async () => change(withReading, await read({ ...list, answers: { ...list.answers, ...answers } })));

/** @param {DragEvent} event */
function dropped(event) {
  byId("drop").classList.remove("over");
  const isField = event.target instanceof HTMLInputElement && event.target.type === "file";
  if (isField || !event.dataTransfer?.types.includes("Files")) return;
  event.preventDefault();
  // Taken now, since the browser withdraws them after the event.
  const items = [...event.dataTransfer.items].map((each) => ({
    entry: each.webkitGetAsEntry(),
    file: each.getAsFile(),
  }));
  inTurn(async () => {
    const found = items.map(({ entry, file }) =>
      entry?.isDirectory ? filesUnder(entry) : file ? [{ file, path: file.name }] : [],
    );
    await take((await Promise.all(found)).flat());
  });
}

export function startIntake() {
  for (const id of ["files", "folder"]) {
    const field = byId(id, HTMLInputElement);
    byId(`choose-${id}`).onclick = () => field.click();
    field.onchange = () => {
      const found = [...(field.files ?? [])].map((file) => ({
        file,
        path: file.webkitRelativePath || file.name,
      }));
      field.value = "";
      if (found.length) inTurn(() => take(found));
    };
  }
  // On the whole page, or a file that misses the box would replace the page and its results.
  document.ondragover = (event) => {
    event.preventDefault();
    byId("drop").classList.add("over");
  };
  document.ondragleave = () => byId("drop").classList.remove("over");
  document.ondrop = dropped;
}
