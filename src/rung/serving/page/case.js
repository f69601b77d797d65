// One case on the whole screen: who it is, its inputs and photographs, and the model's result.

import { errorOf, nameOf, resultOf } from "./cases.js";
import { comparison } from "./changes.js";
import { correctionsOf, questionsOf } from "./chooser.js";
import { closed, openCase, removed, seen, stepped, turned, unlessTyping } from "./deciding.js";
import { detailsOf } from "./details.js";
import { button, byId, make, once, refill } from "./dom.js";
import { fillForm } from "./form.js";
import { returnTo } from "./listing.js";
import { imageColumns } from "./model.js";
import { change, current, watch } from "./store.js";
import { verdictOf } from "./verdict.js";
import { viewerOf } from "./viewer.js";

const dialog = byId("case", HTMLDialogElement);

/** @param {Model} model @param {Batch} batch @param {Row} row @param {import("./details.js").Details} details */
function evidenceOf(model, batch, row, { inputs, result, problem }) {
  const isFetching = Boolean(inputs && !result && !problem && imageColumns(model).length);
  const cells = batch.header.flatMap((name, place) =>
    batch.gradeColumns.includes(name)
      ? []
      : [make("dt", "", name), make("dd", { dir: "auto" }, row.cells[place])],
  );
  const edit = () => {
    change(closed);
    fillForm(row);
  };
  const actions = [
    model.kind !== "image" && button("edit", "plain", edit, "Change it in the form"),
    button(
      "remove",
      "plain",
      once(() => change(removed)),
      "Remove this row",
    ),
  ];
  return [
    ...questionsOf(row),
    isFetching && make("p", "quiet", "Fetching the photograph…"),
    problem && make("p", "problem", problem),
    ...(result?.pictures ?? []).map((each) => viewerOf(each, row.photos[each.column]?.path ?? each.column)),
    batch.kind !== "photos" && make("dl", "", ...cells),
    ...correctionsOf(row),
    make("div", "bar", ...actions),
  ];
}

/** @param {Row} row */
async function reportWhenSeen(row) {
  const images = /** @type {HTMLImageElement[]} */ ([...byId("evidence").querySelectorAll(".layers img")]);
  const outcomes = await Promise.allSettled(images.map((each) => each.decode()));
  if (images[0]?.isConnected && outcomes.every((each) => each.status === "fulfilled"))
    change(seen, row.inputs);
}

/** @param {State} state */
function draw(state) {
  const now = openCase(state);
  const details = detailsOf(state, now?.row, () => draw(current()));
  if (!now) {
    for (const id of ["evidence", "verdict"]) refill(byId(id), [], () => []);
    return dialog.close();
  }
  const { batch, row, target, place, tour } = now;
  if (!dialog.open) dialog.showModal();
  const where = batch.kind === "file" ? `${batch.name}, row ${row.number} · ` : "";
  const paths = Object.values(row.photos).map((each) => each.path);
  byId("case-name").textContent = nameOf(row);
  byId("case-place").textContent = `${where}${place + 1} of ${tour.length.toLocaleString("en")}`;
  byId("case-files").textContent = paths.length ? `Photograph: ${paths.join(", ")}` : "";
  const offered = row.matches.map((each) => each.match.namesakes.length).join();
  const causes = [row.id, row.inputs, errorOf(state, row), offered, details.problem];
  const stage = imageColumns(state.model).length && details;
  refill(byId("evidence"), [...causes, stage], () => evidenceOf(state.model, batch, row, details));
  if (now.seen !== row.inputs) reportWhenSeen(row);
  const result = resultOf(state, row);
  const explained = result && { ...result, grades: details.result?.grades ?? result.grades };
  refill(byId("verdict"), [...causes, result, details, target], () => [
    ...verdictOf(state, row, explained, target, (other) => change(unlessTyping, (now) => turned(now, other))),
    comparison(state, batch, row),
  ]);
}

/** Where the focus and the scrolling go after a change. @param {State} state @param {State} before */
function follow(state, before) {
  const now = openCase(state);
  if (!now) {
    const last = before.open?.tour[before.open.place];
    if (state.open) queueMicrotask(() => change(closed));
    else if (last) queueMicrotask(() => byId("one").contains(document.activeElement) || returnTo(last.id));
    return;
  }
  const isAnotherCase = now.place !== before.open?.place;
  if (isAnotherCase) for (const id of ["case-body", "evidence", "verdict"]) byId(id).scrollTop = 0;
  // So that Enter confirms, and does not press the last button again.
  if (isAnotherCase || now.target !== before.open?.target || state.past !== before.past) dialog.focus();
  if (now.typed && !before.open?.typed) byId("typed").focus();
}

export function startCase() {
  byId("previous").onclick = () => change(unlessTyping, (state) => stepped(state, -1));
  byId("next").onclick = () => change(unlessTyping, (state) => stepped(state, 1));
  byId("close").onclick = () => change(closed);
  dialog.oncancel = () => change(closed);
  dialog.onclose = () => dialog.open || change(closed);
  watch(draw);
  watch(follow);
}
