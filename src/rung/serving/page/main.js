// The start of the page.
//
// Its state is one value, in store.js. Pure functions make the next one (files, deciding, history)
// or tell what follows from it (cases, matching, ordering, messages, download), and need no browser.
// The other files draw the state, or talk to the server and the browser.

import { startBatches } from "./batches.js";
import { startCase } from "./case.js";
import { byId, make } from "./dom.js";
import { initial } from "./files.js";
import { startForm } from "./form.js";
import { startGradeBar } from "./grade-bar.js";
import { startGrading } from "./grading.js";
import { startIntake } from "./intake.js";
import { startKeys } from "./keys.js";
import { startListing } from "./listing.js";
import { startMemory } from "./memory.js";
import { hasSeveral, imageColumns, targetsOf } from "./model.js";
import { fetchModel } from "./server.js";
import { change } from "./store.js";
import { listing, reasonOf } from "./words.js";

/** @param {Model} model */
function introduce(model) {
  const { kind, columns } = model;
  const target = listing(targetsOf(model).map((each) => each.target));
  const scales = targetsOf(model).map(({ target, levels }) => {
    const shown = levels.length > 16 ? [levels[0], "…", levels.at(-1)] : levels;
    return shown.join(", ") + (hasSeveral(model) ? ` for ${target}` : "");
  });
  document.title = target === "label" ? "Grading" : `Grading: ${target}`;
  byId("title").textContent = document.title;
  byId("scale").textContent = `From lowest to highest: ${scales.join("; ")}`;
  const hasImages = imageColumns(model).length > 0;
  const names = listing(
    columns.map((each) => each.name),
    6,
  );
  byId("invitation").textContent =
    kind === "image" ? "Drop photographs or folders here." : "Drop a CSV or Excel file here.";
  byId("hint").textContent =
    kind === "image"
      ? "A list of them may come before or after."
      : `It needs ${names}.${hasImages ? " Its photographs may come before or after." : ""}${kind === "text" ? " Or drop a text file for each case." : ""}`;
  byId("choose-folder").hidden = !hasImages && kind !== "text";
  byId("inputs").hidden = false;
}

try {
  const model = await fetchModel();
  change(() => initial(model));
  startMemory();
  startIntake();
  startGrading();
  startForm();
  startBatches();
  startListing();
  startGradeBar();
  startCase();
  startKeys();
  change((state) => ({ ...state })); // The first drawing.
  introduce(model);
} catch (error) {
  byId("notices").append(make("p", "bar problem", `${reasonOf(error)} Then reload this page.`));
}
