// A photograph that fills its space, zooms, and has a heat map to fade in.

import { make } from "./dom.js";

const MOST_ZOOM = 8;
let heatShare = 0; // Kept from one case to the next.

/** @param {string} content @param {string} alt */
const image = (content, alt) =>
  make("img", { src: `data:image/jpeg;base64,${content}`, alt, draggable: false });

/** @param {Picture} picture @param {string} name */
export function viewerOf(picture, name) {
  const heat = picture.heat_map ? image(picture.heat_map, "Its heat map") : null;
  const layers = make("div", "layers", image(picture.image, `${name}, as the model frames it`), heat);
  const frame = make("div", { className: "frame", tabIndex: 0, role: "group", ariaLabel: name }, layers);
  const zoomer = make("input", {
    type: "range",
    className: "zoom",
    min: "1",
    max: String(MOST_ZOOM),
    step: "0.25",
    value: "1",
  });
  const fader = make("input", {
    type: "range",
    className: "fade",
    min: "0",
    max: "1",
    step: "0.1",
    value: String(heatShare),
  });
  let zoom = 1;

  /** The point at (x, y) of the frame stays where it is. @param {number} wanted */
  function zoomTo(wanted, x = frame.clientWidth / 2, y = frame.clientHeight / 2) {
    const [left, top, before] = [frame.scrollLeft, frame.scrollTop, zoom];
    zoom = Math.min(Math.max(wanted, 1), MOST_ZOOM);
    zoomer.value = String(zoom);
    layers.style.setProperty("--zoom", String(zoom));
    frame.scrollTo(((left + x) * zoom) / before - x, ((top + y) * zoom) / before - y);
  }

  /** @param {MouseEvent} event @param {number} wanted */
  function zoomAt(event, wanted) {
    event.preventDefault();
    const box = frame.getBoundingClientRect();
    zoomTo(wanted, event.clientX - box.left, event.clientY - box.top);
  }

  function fade() {
    heatShare = fader.valueAsNumber;
    heat?.style.setProperty("opacity", String(heatShare));
  }

  zoomer.oninput = () => zoomTo(zoomer.valueAsNumber);
  fader.oninput = fade;
  frame.onwheel = (event) => zoomAt(event, zoom * (event.deltaY < 0 ? 1.25 : 0.8));
  frame.ondblclick = (event) => zoomAt(event, zoom > 1 ? 1 : 3);
  frame.onmousemove = (event) => event.buttons === 1 && frame.scrollBy(-event.movementX, -event.movementY);
  zoomTo(1);
  fade();
  const controls = make(
    "div",
    "bar",
    make("label", "", make("kbd", "", "Z"), "Zoom ", zoomer),
    heat && make("label", "", make("kbd", "", "H"), "Heat map ", fader),
    heat && make("span", "quiet", "Blue and green raised the grade."),
  );
  return make("div", "viewer", frame, controls);
}

/** Switch every slider of a kind off, or else on. @param {"zoom" | "fade"} kind */
export function toggle(kind) {
  for (const slider of document.querySelectorAll(`input.${kind}`)) {
    if (!(slider instanceof HTMLInputElement)) continue;
    slider.value = slider.value === slider.min ? (kind === "zoom" ? "3" : slider.max) : slider.min;
    slider.dispatchEvent(new Event("input"));
  }
}
