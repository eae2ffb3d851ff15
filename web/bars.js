// Cost along the time axis, as bars: work, waiting, and what is marked of each.
import { KINDS, MARKED, WAITING } from "./activity.js";
import { themeColour } from "./display.js";

/** @import { Axis } from "./axis.js" */
/** @import { Scene } from "./display.js" */

/** From the bottom of a bar up. @type {[number, string][]} */
const KIND_COLOURS = [
  [MARKED, "marked"],
  [0, "busy"],
  [MARKED | WAITING, "match"],
  [WAITING, "waiting"],
];

/** The most work in one bucket. @param {Float32Array} sums */
function peakOf(sums) {
  let peak = 0;
  for (let at = 0; at < sums.length; at += KINDS)
    peak = Math.max(peak, sums[at] + sums[at + MARKED]);
  return peak;
}

/** The cost that fills a bar. @param {Scene} scene @param {Float32Array[]} peers sums that share a scale */
export function fullCost({ model, state }, peers) {
  const least = model.metrics[state.metric].unitKind === "time" ? model.bucketSpan : 1;
  return Math.max(least, ...peers.map(peakOf));
}

/**
 * @param {CanvasRenderingContext2D} pen @param {Axis} axis @param {Float32Array} sums
 * @param {{top: number, height: number, full: number}} place
 */
export function paintBars(pen, axis, sums, { top, height, full }) {
  const buckets = sums.length / KINDS;
  const edge = (/** @type {number} */ bucket) =>
    Math.round(axis.left + (bucket * axis.width) / buckets);
  const filled = new Float32Array(buckets);
  pen.fillStyle = themeColour("panel");
  pen.fillRect(axis.left, top, axis.width, height);
  for (const [kind, colour] of KIND_COLOURS) {
    pen.fillStyle = themeColour(colour);
    for (let bucket = 0; bucket < buckets; bucket++) {
      const cost = sums[bucket * KINDS + kind];
      if (!cost) continue;
      const part = Math.min(Math.max((height * cost) / full, 1.5), height - filled[bucket]);
      filled[bucket] += part;
      const left = edge(bucket);
      pen.fillRect(left, top + height - filled[bucket], edge(bucket + 1) - left || 1, part);
    }
  }
}

/** Fades the time that is not chosen. @param {CanvasRenderingContext2D} pen @param {Axis} axis @param {number[]} time @param {number} top */
export function veil(pen, axis, time, top) {
  if (!time.length) return;
  const [from, to] = time.map((edge) => axis.placeOf(edge));
  pen.fillStyle = `${themeColour("paper")}b8`;
  pen.fillRect(axis.left, top, from - axis.left, pen.canvas.height);
  pen.fillRect(to, top, axis.left + axis.width - to, pen.canvas.height);
  pen.fillStyle = themeColour("dim");
  for (const x of [from - 1, to]) pen.fillRect(x, top, 1, pen.canvas.height);
}
