// The time axis: its ruler, and the ways to choose a span of it.
import { themeColour } from "./display.js";
import { offerDrag, placeIn } from "./pointer.js";

/** @import { Scene } from "./display.js" */

export const RULER_HEIGHT = 20;
const TICK_SPACING = 90;
const SHORTEST_SPAN_US = 1000;
const DRAG_MARGIN = 12; // so that a drag can take in the very start
const WHEEL_TO_DOUBLE = 250;

/** A span of time, laid across some pixels. */
export class Axis {
  /** @param {number[]} span in microseconds @param {number} left @param {number} width */
  constructor([from, to], left, width) {
    this.from = from;
    this.to = to;
    this.left = left;
    this.width = Math.max(Math.floor(width), 1);
    this.pixelSpan = (to - from) / this.width;
  }

  /** @param {number} x */
  timeAt(x) {
    return this.from + Math.min(Math.max(x - this.left, 0), this.width) * this.pixelSpan;
  }

  /** @param {number} time */
  placeOf(time) {
    return this.left + (time - this.from) / this.pixelSpan;
  }
}

/** With the digits that tell it from a moment `step` later. @param {number} time @param {number} step */
export function momentText(time, step) {
  const [unit, name] = time >= 1e6 || step >= 1e5 ? [1e6, "s"] : [1e3, "ms"];
  return `${(time / unit).toFixed(Math.max(Math.ceil(Math.log10(unit / step) - 1e-9), 0))} ${name}`;
}

/** @param {CanvasRenderingContext2D} pen @param {Axis} axis */
export function paintRuler(pen, axis) {
  const rough = axis.pixelSpan * TICK_SPACING;
  const power = 10 ** Math.floor(Math.log10(rough));
  const tick = power * ([1, 2, 5].find((factor) => factor * power >= rough) ?? 10);
  pen.fillStyle = themeColour("dim");
  pen.font = "11px system-ui, sans-serif";
  for (let count = Math.ceil(axis.from / tick); count * tick < axis.to; count++) {
    const x = Math.round(axis.placeOf(count * tick));
    const text = count ? momentText(count * tick, tick) : "0";
    pen.fillRect(x, 4, 1, RULER_HEIGHT - 6);
    if (x + 4 + pen.measureText(text).width < axis.left + axis.width)
      pen.fillText(text, x + 4, RULER_HEIGHT / 2);
  }
}

/** @param {Scene} scene */
export function wholeSpan({ model }) {
  return [0, model.buckets * model.bucketSpan];
}

/** @param {Scene} scene */
export function chosenSpan(scene) {
  return scene.state.time.length ? scene.state.time : wholeSpan(scene);
}

/**
 * Stretches the chosen span and then moves it, as far as the recording lasts.
 * @param {Scene} scene @param {number} factor @param {number} shift in lengths of the span
 * @param {number} pivot the part of the span that lies before the moment which stays in place
 */
export function moveSpan(scene, factor, shift, pivot = 0.5) {
  const [[from, to], [, duration]] = [chosenSpan(scene), wholeSpan(scene)];
  const length = Math.min(Math.max((to - from) * factor, SHORTEST_SPAN_US), duration);
  const wanted = from + (to - from - length) * pivot + length * shift;
  const start = Math.min(Math.max(wanted, 0), duration - length);
  scene.change({ time: [start, start + length] }, true);
}

/**
 * A drag chooses a span. The wheel zooms with Ctrl, as does a pinch, and moves sideways with Shift.
 * @param {Scene} scene @param {HTMLElement} target @param {Axis} axis
 * @param {number} step that a drag's edges are rounded to
 */
export function offerSpans(scene, target, axis, step = 1) {
  offerDrag(target, [axis.left - DRAG_MARGIN, axis.left + axis.width], (left, right) => {
    const from = Math.floor(axis.timeAt(left) / step) * step;
    const to = Math.ceil(axis.timeAt(right) / step) * step;
    if (from < to) scene.change({ time: [from, to] });
  });
  target.onwheel = (event) => {
    const [from, to] = chosenSpan(scene);
    const pivot = (axis.timeAt(placeIn(target, event).x) - from) / (to - from);
    if (event.ctrlKey || event.metaKey)
      moveSpan(scene, 2 ** (event.deltaY / WHEEL_TO_DOUBLE), 0, Math.min(Math.max(pivot, 0), 1));
    else if (event.shiftKey || Math.abs(event.deltaX) > Math.abs(event.deltaY))
      moveSpan(scene, 1, (event.deltaX || event.deltaY) / axis.width);
    else return;
    event.preventDefault();
  };
}
