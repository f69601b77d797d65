// What can be told from the model's description.

/** @param {Model} model @returns {Target[]} */
export const targetsOf = (model) => model.targets ?? [model];

/** @param {Model} model */
export const hasSeveral = (model) => targetsOf(model).length > 1;

/** @param {Model} model */
export const imageColumns = (model) =>
  model.columns.filter((each) => each.kind === "image").map((each) => each.name);

/** A key for each level: its own digit, or else its place. None if it must be typed. @param {Level[]} levels */
export function levelKeys(levels) {
  if (levels.every((each) => /^\d$/.test(String(each)))) return levels.map(String);
  const hasDigits = levels.some((each) => /^-?[\d.]+$/.test(String(each)));
  return levels.length > 9 || hasDigits ? null : levels.map((_, place) => String(place + 1));
}

/** The place of the level that a text names, or -1. @param {Level[]} levels @param {string} typed */
export function levelNamed(levels, typed) {
  const text = typed.trim();
  const names = levels.map(String);
  if (names.includes(text)) return names.indexOf(text);
  const number = /^[-+]?\d+([.,]\d*)?$/.test(text) ? Number(text.replace(",", ".")) : undefined;
  const alike = names.filter((name) => name.toLowerCase() === text.toLowerCase() || Number(name) === number);
  return alike.length === 1 ? names.indexOf(alike[0]) : -1;
}
