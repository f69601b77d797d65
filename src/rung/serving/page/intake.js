// Bringing in files and folders, of whatever kinds and in whatever order.

import { byId } from "./dom.js";
import { resume } from "./download.js";
import { gradeWaiting } from "./grading.js";
import { notify, withdraw } from "./notices.js";
import { addPhotos, matchPhotos } from "./photos.js";
import { readSheet } from "./server.js";
import { addBatch, changed, imageColumns, removeBatch, state } from "./state.js";
import { counted, listing, reasonOf } from "./words.js";

const PHOTO = /\.(jpe?g|jfif|png|tiff?|bmp|webp|gif|hei[cf]|dcm|dicom)$/i;
const CLUTTER = /(^|\/)(\.[^/]+|__macosx)(\/|$)|(^|\/)(thumbs\.db|desktop\.ini|dicomdir)$/i;
const DOCUMENT = /\.(pdf|docx?|pptx?|odt|rtf|md|html?|exe|mp[34]|mov)$/i;
let queue = Promise.resolve();

/** Scanners often give their files no extension. @param {File} file */
async function isPhoto(file) {
  if (PHOTO.test(file.name)) return true;
  const start = new Uint8Array(
    await file
      .slice(0, 132)
      .arrayBuffer()
      .catch(() => new ArrayBuffer(0)),
  );
  return /^(\xff\xd8\xff|\x89PNG|.{128}DICM)/s.test(String.fromCharCode(...start));
}

/** @param {FileSystemEntry} entry @returns {Promise<Photo[]>} */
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

/** Read a file, or read it again with further answers. @param {Batch} batch */
export async function readInto(batch) {
  withdraw(batch);
  try {
    const sheet = await readSheet(/** @type {File} */ (batch.file), batch.answers);
    if (sheet.files) {
      removeBatch(batch);
      return await unpack(sheet.files);
    }
    for (const photo of state.photos.filter((each) => each.owner === batch)) photo.owner = undefined;
    const rows = sheet.rows.map(({ error, ...row }) => ({ ...row, fault: error, photos: {} }));
    const identifier =
      sheet.identifier ?? (state.model.kind === "image" ? sheet.inputs[imageColumns()[0]] : null);
    Object.assign(batch, {
      rows,
      identifier,
      header: sheet.header,
      questions: sheet.questions,
      notes: sheet.notes,
      problem: "",
    });
    resume(batch);
    const open = sheet.questions.find((each) => !(each.name in batch.answers) && each.name !== "sheet");
    const mayBeANote = /\.txt$/i.test(batch.file?.name ?? "") && state.photos.length > 0;
    if (open && !mayBeANote) notify(`${batch.name} needs a choice from you. ${open.text}`, batch);
  } catch (error) {
    batch.problem = reasonOf(error);
    notify(batch.problem.includes(batch.name) ? batch.problem : `${batch.name}: ${batch.problem}`, batch);
  }
}

/** @param {{name: string, content: string}[]} files */
const unpack = (files) =>
  take(
    files.map(({ name, content }) => ({
      path: name,
      file: new File(
        [Uint8Array.from(atob(content), (each) => each.charCodeAt(0))],
        name.split("/").at(-1) ?? name,
      ),
    })),
  );

/** @param {Photo[]} found */
async function take(found) {
  const [photos, tables, strays] = /** @type {Photo[][]} */ ([[], [], []]);
  for (const each of found.filter(({ path }) => !CLUTTER.test(path))) {
    if (await isPhoto(each.file)) (imageColumns().length ? photos : strays).push(each);
    else (DOCUMENT.test(each.path) ? strays : tables).push(each);
  }
  if (strays.length)
    notify(`Left out, since this model cannot read them: ${listing(strays.map((each) => each.path))}.`);
  else if (!photos.length && !tables.length) notify("That holds no files to grade.");
  addPhotos(photos.sort((a, b) => a.path.localeCompare(b.path, "en", { numeric: true })));
  const batches = tables.map(({ file }) => Object.assign(addBatch("file", file.name), { file }));
  for (const batch of batches) await readInto(batch);
  matchPhotos();
  const owners = state.photos.slice(state.photos.length - photos.length).map((each) => each.owner);
  const useful = [...batches, ...owners].find((each) => each?.rows.length);
  state.shown = useful ?? batches.find((each) => state.batches.includes(each)) ?? state.shown;
  // An idle form would keep the table below the fold.
  const form = byId("one", HTMLDetailsElement);
  const isIdle = !byId("latest").hasChildNodes() && !form.matches(":focus-within");
  if (batches.length && isIdle) form.open = false;
  const unnamed = state.photos.filter((each) => !each.owner && !each.isRepeat).map((each) => each.path);
  if (unnamed.length)
    notify(
      `No list names ${counted(unnamed.length, "photograph")} yet: ${listing(unnamed, 4)}. Drop the file with their rows.`,
    );
}

/** One drop after the other. @param {() => Promise<unknown>} work */
export function inTurn(work) {
  queue = queue.then(async () => {
    byId("drop").ariaBusy = "true";
    await work().catch((error) => notify(`That could not be brought in. ${reasonOf(error)}`));
    byId("drop").ariaBusy = null;
    changed();
    gradeWaiting();
  });
}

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
