// Messages at the foot of the window, where they are seen wherever the page is scrolled to.

import { button, byId, make } from "./dom.js";
import { changed, state } from "./state.js";

/** @param {string} text @param {Batch} [batch] Which has the message for good. */
export function notify(text, batch) {
  const tray = byId("notices");
  if ([...tray.children].some((each) => each.firstChild?.textContent === text)) return;
  const notice = make("div", "bar review", make("p", "", text));
  const show = () => {
    if (batch && state.batches.includes(batch)) state.shown = batch;
    changed();
    notice.remove();
    byId("results").scrollIntoView();
  };
  notice.append(
    batch ? button("", "plain", show, "Show") : "",
    button("", "plain", () => notice.remove(), "Dismiss"),
  );
  if (batch) notice.dataset.batch = batch.name;
  tray.append(notice);
}

/** Take away those about a batch, which has been read again or cleared. @param {Batch} batch */
export function withdraw(batch) {
  for (const notice of byId("notices").querySelectorAll("div")) {
    if (notice.dataset.batch === batch.name) notice.remove();
  }
}
