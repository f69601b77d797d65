// Whatever comes from a user or a model enters the page as text, never as markup.

/** @typedef {Node | string | null | undefined | false} Child */

/**
 * @template {HTMLElement} [T=HTMLElement]
 * @param {string} id
 * @param {new () => T} [_kind] The element's class, for the type checker.
 */
export const byId = (id, _kind) => /** @type {T} */ (document.getElementById(id));

/** @param {Child[]} children */
const present = (children) => /** @type {(Node | string)[]} */ (children.filter(Boolean));

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string | Partial<HTMLElementTagNameMap[Tag]>} properties A class, or any properties.
 * @param {Child[]} children
 */
export function make(tag, properties, ...children) {
  const element = document.createElement(tag);
  if (typeof properties !== "string") Object.assign(element, properties);
  else if (properties) element.className = properties;
  element.append(...present(children));
  return element;
}

/**
 * @param {string} id By which it keeps the focus when it is drawn again.
 * @param {string} className
 * @param {(event: MouseEvent) => void} onclick
 * @param {Child[]} children
 */
export const button = (id, className, onclick, ...children) =>
  make("button", { id, type: "button", className, onclick }, ...children);

/**
 * Replace an element's content, and leave the focus where it was.
 * @param {HTMLElement} parent
 * @param {Child[]} children
 */
export function fill(parent, ...children) {
  const focused = parent.contains(document.activeElement) && document.activeElement?.id;
  parent.replaceChildren(...present(children));
  if (focused) byId(focused)?.focus({ preventScroll: true });
}

/** @type {WeakMap<HTMLElement, unknown[]>} */
const drawnFrom = new WeakMap();

/**
 * Fill an element only if one of `causes` has changed, since that loses its scrolling and any open list.
 * @param {HTMLElement} parent
 * @param {unknown[]} causes
 * @param {() => Child[]} children
 */
export function refill(parent, causes, children) {
  const before = drawnFrom.get(parent);
  if (before?.length === causes.length && causes.every((each, place) => each === before[place])) return false;
  drawnFrom.set(parent, causes);
  fill(parent, ...children());
  return true;
}

/** The second click of a double one would land on the next case or question. @param {() => void} act */
export const once = (act) => (/** @type {MouseEvent} */ click) => click.detail > 1 || act();

/** @param {File} file */
export function imageOf(file) {
  const image = make("img", { alt: "", loading: "lazy", decoding: "async", src: URL.createObjectURL(file) });
  image.onload = () => URL.revokeObjectURL(image.src);
  image.onerror = () => image.style.setProperty("visibility", "hidden"); // A browser shows no DICOM or TIFF.
  return image;
}
