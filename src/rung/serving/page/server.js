// Requests, and the token that they may need.

import { byId } from "./dom.js";
import { current } from "./store.js";

const OTHER_MODEL =
  "The server now has another model, so nothing more was graded. Download the results that you need, and reload this page.";
let token = "";
/** @type {Promise<void> | undefined} */
let asking;

/** Ask for the token until one is given. The page keeps its work meanwhile. @param {boolean} wasRefused */
function newToken(wasRefused) {
  const dialog = byId("unlock", HTMLDialogElement);
  const field = byId("token", HTMLInputElement);
  asking ??= new Promise((resolve, reject) => {
    const reason = wasRefused ? "The server does not take that token." : "This server needs its token.";
    byId("token-reason").textContent = current()
      ? `${reason} It may have changed. Your work is kept.`
      : reason;
    byId("token-form").onsubmit = (event) => {
      event.preventDefault();
      // Word processors add curly quotes. No token has those, and no header can hold them.
      token = field.value.replace(/^[\s‘’“”„]+|[\s‘’“”„]+$/g, "").replace(/[^ -~]/g, "?");
      field.value = "";
      asking = undefined;
      dialog.close();
      resolve();
    };
    dialog.oncancel = () => {
      asking = undefined;
      reject(new Error("The server needs its token. Try again to enter it."));
    };
    dialog.showModal();
  });
  return asking;
}

/** @param {string} path @param {RequestInit} options @returns {Promise<Response>} */
async function ask(path, options = {}) {
  const headers = token ? { Authorization: `Bearer ${token}` } : undefined;
  const response = await fetch(path, { ...options, headers }).catch(() => {
    throw new Error("The server does not answer. Check that it is still running.");
  });
  if (response.status === 401) {
    await newToken(Boolean(token));
    return ask(path, options);
  }
  if (response.ok) return response;
  const { detail } = await response.json().catch(() => ({}));
  throw new Error(
    response.status === 409 ? OTHER_MODEL : (detail ?? `The server answered ${response.status}.`),
  );
}

/**
 * The fingerprint makes a server that was restarted with another model refuse the request.
 * @param {string} path @param {Record<string, string>} query @param {RequestInit} options
 */
const post = (path, query, options) =>
  ask(`${path}?${new URLSearchParams({ ...query, model: current().model.fingerprint })}`, {
    method: "POST",
    ...options,
  }).then((response) => response.json());

/** @returns {Promise<Model>} */
export const fetchModel = () => ask("model").then((response) => response.json());

/** The file of a download. @param {object} table @param {string} format */
export const written = (table, format) =>
  ask("write", { method: "POST", body: JSON.stringify({ ...table, format }) }).then((response) =>
    response.blob(),
  );

/** @param {File} file */
export const unreadable = (file) =>
  new Error(`${file.name} cannot be read. It may have been moved or changed, so bring it in again.`);

/** @param {File} file @param {Record<string, string>} answers */
export async function readSheet(file, answers) {
  const most = current().model.limits.body_bytes;
  if (file.size > most) throw new Error(`${file.name} has over ${most / 1e6} MB. Split it.`);
  const body = new FormData();
  body.append("files", file, file.name);
  return /** @type {Promise<Sheet>} */ (post("read", { answers: JSON.stringify(answers) }, { body }));
}

/** @param {File} file @returns {Promise<string>} */
function asBase64(file) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(String(reader.result));
    reader.onerror = () => reject(unreadable(file));
    reader.readAsDataURL(file);
  });
}

/** A row as the server takes it. @param {Row} row */
export async function inputsOf(row) {
  const inputs = { ...row.values };
  for (const [column, { file }] of Object.entries(row.photos)) inputs[column] = await asBase64(file);
  return inputs;
}

/**
 * @param {Record<string, Value>[]} rows
 * @param {Record<string, string>} query
 * @param {AbortSignal} [signal]
 */
export const predict = (rows, query, signal) =>
  /** @type {Promise<{results: Result[], warnings: string[]}>} */ (
    post("predict", { ...query, page: "true" }, { body: JSON.stringify({ rows }), signal })
  );
