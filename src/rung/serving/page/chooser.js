// Asking which photograph a row means, with each of them in view.

import { nameOf } from "./cases.js";
import { chosen } from "./deciding.js";
import { button, imageOf, make, once } from "./dom.js";
import { identifierOf } from "./matching.js";
import { change } from "./store.js";
import { listing } from "./words.js";

const MOST_OPTIONS = 12;

/** @param {Slot} slot */
const whose = ({ list, row, cell }) =>
  `${identifierOf(list.sheet, row) || cell} (${list.path}, row ${row.number})`;

/** @param {Row} row @param {Match} match @param {readonly Photo[]} photos */
function options(row, match, photos) {
  const choose = (/** @type {Photo | undefined} */ photo) => once(() => change(chosen, row, match, photo));
  const cards = photos.slice(0, MOST_OPTIONS).map((photo) => {
    const saved = make("span", "quiet", new Date(photo.file.lastModified).toLocaleString());
    return button("", "plain option", choose(photo), imageOf(photo.file), photo.path, saved);
  });
  return make(
    "div",
    "bar",
    ...cards,
    button("", "plain", choose(undefined), photos[1] ? "None of these" : "It is not theirs"),
  );
}

/** @param {Slot} slot @param {Match} match @param {readonly Photo[]} photos */
function doubtOf({ row }, { rivals }, photos) {
  const which = photos[1] ? "These" : photos[0].path;
  if (row.gradedOn)
    return "The photograph that this row had when it was downloaded is not here, and its grade was of that one.";
  if (rivals.length) return `${which} could also be for ${listing(rivals.map(whose), 3)}.`;
  return photos[1]
    ? "Several photographs have that name."
    : "Other patients' photographs have that name too.";
}

/** @param {Row} row */
export const questionsOf = (row) =>
  row.matches
    .filter((each) => each.isInDoubt)
    .map(({ slot, match, options: photos }) => {
      const doubt = doubtOf(slot, match, photos);
      const question = make("b", "", `Which photograph is ${slot.cell} of ${nameOf(row)}? `);
      const text = make("p", "", question, `${doubt} Choose, or drop the right folder.`);
      return make("div", "review", text, options(row, match, photos));
    });

/** For a row that is settled, a way to say that it is wrong. @param {Row} row */
export const correctionsOf = (row) =>
  row.matches
    .filter(({ isInDoubt, match }) => !isInDoubt && match.namesakes.length)
    .map(({ slot, match }) =>
      make(
        "details",
        "",
        make("summary", "", `Is ${slot.cell} another photograph?`),
        options(row, match, match.namesakes),
      ),
    );
