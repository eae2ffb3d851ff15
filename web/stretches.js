// What each track was doing at each moment. Decodes what src/formats/stretches.c put in the page.
import { NumberReader } from "./model.js";

/** @import { Axis } from "./axis.js" */
/** @import { Model } from "./model.js" */
/** @typedef {ReturnType<typeof readStretches>} Stretches */

const FOLLOWS_PAUSE = 1;
const BEGINS_TRACK = 2;
const FLAG_BITS = 2;

/** @type {Map<number, Stretches>} */
const stretchesByMetric = new Map();

/** A stretch is a time in which one track had one step. A track's are in order. @param {Model} model @param {number} metric */
function readStretches(model, metric) {
  const { offset = 0, count = 0, tick = 0 } = model.stretches?.[metric] ?? {};
  const reader = new NumberReader(model.rest.subarray(offset));
  const [begin, end] = [new Float64Array(count), new Float64Array(count)];
  const step = new Uint32Array(count);
  const [firstOfTrack, endOfTrack] = [0, 0].map(() => new Uint32Array(model.tracks.length));
  const timeOfStep = new Float64Array(model.steps.node.length);
  for (let at = 0, track = 0, time = 0; at < count; at++) {
    const code = reader.next();
    if (code & BEGINS_TRACK) {
      track = reader.next();
      firstOfTrack[track] = at;
      time = 0;
    }
    if (code & FOLLOWS_PAUSE) time += reader.next() * tick;
    begin[at] = time;
    end[at] = time += reader.next() * tick;
    step[at] = code >>> FLAG_BITS;
    timeOfStep[step[at]] += end[at] - begin[at];
    endOfTrack[track] = at + 1;
  }
  return { begin, end, step, firstOfTrack, endOfTrack, timeOfStep };
}

/** They are decoded apart from the rest, which spares the first picture. @param {Model} model @param {number} metric */
export function stretchesOf(model, metric) {
  const stretches = stretchesByMetric.get(metric) ?? readStretches(model, metric);
  stretchesByMetric.set(metric, stretches);
  return stretches;
}

/**
 * A track's node at even steps along an axis, or 0 where it had none. So a function's part of the
 * probes is its part of the time. A stretch that falls between two probes gives its node negated.
 * @param {Model} model @param {number} metric @param {number} track @param {Axis} axis
 * @param {Int32Array} probes is filled
 */
export function probeTrack(model, metric, track, axis, probes) {
  const { begin, end, step, firstOfTrack, endOfTrack } = stretchesOf(model, metric);
  const { node } = model.steps;
  const spacing = (axis.to - axis.from) / probes.length;
  const last = endOfTrack[track];
  let at = firstOfTrack[track];
  while (at < last && end[at] <= axis.from) at++;
  probes.fill(0);
  for (let probe = 0; probe < probes.length && at < last; probe++) {
    const time = axis.from + (probe + 0.5) * spacing;
    const before = at;
    while (at < last && end[at] <= time) at++;
    if (at < last && begin[at] <= time) probes[probe] = node[step[at]];
    else if (at > before && begin[at - 1] > time - spacing) probes[probe] = -node[step[at - 1]];
  }
  return probes;
}
