// The start of the page. Each of the other files has one job, and state.js holds what they share.

import { startBatches } from "./batches.js";
import { openCase, startCase } from "./case.js";
import { byId, make } from "./dom.js";
import { startForm } from "./form.js";
import { startIntake } from "./intake.js";
import { returnTo, startListing } from "./listing.js";
import { fetchModel } from "./server.js";
import { imageColumns, state } from "./state.js";
import { hasSeveral, targets } from "./targets.js";
import { listing, reasonOf } from "./words.js";

function introduce() {
  const { kind, columns } = state.model;
  const target = listing(targets().map((each) => each.target));
  const scales = targets().map(({ target, levels }) => {
    const shown = levels.length > 16 ? [levels[0], "…", levels.at(-1)] : levels;
    return shown.join(", ") + (hasSeveral() ? ` for ${target}` : "");
  });
  document.title = target === "label" ? "Grading" : `Grading: ${target}`;
  byId("title").textContent = document.title;
  byId("scale").textContent = `From lowest to highest: ${scales.join("; ")}`;
  const hasImages = imageColumns().length > 0;
  const names = listing(
    columns.map((each) => each.name),
    6,
  );
  byId("invitation").textContent =
    kind === "image" ? "Drop photographs or folders here." : "Drop a CSV or Excel file here.";
  byId("hint").textContent =
    kind === "image"
      ? "A list of them may come before or after."
      : `It needs ${names}.${hasImages ? " Its photographs may come before or after." : ""}`;
  byId("choose-folder").hidden = !hasImages;
  byId("inputs").hidden = false;
}

try {
  state.model = await fetchModel();
  introduce();
  startIntake();
  startForm(openCase);
  startBatches();
  startListing();
  startCase(returnTo);
} catch (error) {
  byId("notices").append(make("p", "bar problem", `${reasonOf(error)} Then reload this page.`));
}
