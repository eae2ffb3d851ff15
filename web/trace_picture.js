// Paints the trace: its rows of colours, their names and the cursor.
import { nodesUnder, waitingNodes } from "./activity.js";
import {
  byId,
  costText,
  fitName,
  fitText,
  prepareCanvas,
  remembered,
  themeColour,
} from "./display.js";
import { probeTrack, stretchesOf } from "./stretches.js";
import { fullTrackName, hasOneGroup, trackCosts } from "./tracks.js";

/** @import { Axis } from "./axis.js" */
/** @import { Scene } from "./display.js" */
/** @import { Layer } from "./layer.js" */
/** @typedef {{scene: Scene, layer: Layer, axis: Axis, tracks: number[], rowHeight: number}} Trace */
/** @typedef {{row: number, x: number}} Spot */

export const NAMED_ROW = 14; // the least height that a name fits in
const LEADER = 8;
const PROBES_A_PIXEL = 3;
const NARROWEST_LABEL = 48;
const OPACITY = { full: 255, partly: 190, glimpsed: 130, waiting: 0.4, unmatched: 0.15 };

const matchedNodes = remembered((/** @type {Scene} */ { model, matches }) =>
  matches ? nodesUnder(model, matches) : null,
);

/** For each pixel of a row, the node that it shows and its opacity. @param {Trace} trace @param {number} row */
export function pixelsOfRow({ scene: { model, state }, layer: { funcOfNode }, axis, tracks }, row) {
  const probes = new Int32Array(axis.width * PROBES_A_PIXEL);
  const [nodes, opacity] = [new Uint32Array(axis.width), new Uint8Array(axis.width)];
  probeTrack(model, state.metric, tracks[row], axis, probes);
  for (let x = 0, at = 0; x < axis.width; x++, at += PROBES_A_PIXEL) {
    const before = probes[at];
    const middle = probes[at + 1];
    const after = probes[at + 2];
    const isOutvoted = before > 0 && after > 0 && funcOfNode[before] === funcOfNode[after];
    const hits = +(before > 0) + +(middle > 0) + +(after > 0);
    nodes[x] = Math.abs(isOutvoted ? before : middle || before || after);
    opacity[x] = hits > 1 ? OPACITY.full : hits ? OPACITY.partly : OPACITY.glimpsed;
  }
  return { nodes, opacity };
}

/** The pixels around `x` that show the same function. @param {Layer} layer @param {Uint32Array} nodes @param {number} x */
export function runAround({ funcOfNode }, nodes, x) {
  const func = funcOfNode[nodes[x]];
  let [left, right] = [x, x + 1];
  while (left > 0 && funcOfNode[nodes[left - 1]] === func) left--;
  while (right < nodes.length && funcOfNode[nodes[right]] === func) right++;
  return { func, left, right };
}

/** One pixel high for each row. @param {Trace} trace @param {ReturnType<typeof pixelsOfRow>[]} rows */
function imageOfRows({ scene, layer: { funcOfNode, colours }, axis }, rows) {
  const { model, matches } = scene;
  const [waits, matched] = [waitingNodes(model), matchedNodes([model, matches], scene)];
  const image = new ImageData(axis.width, rows.length);
  const { data } = image;
  rows.forEach(({ nodes, opacity }, row) => {
    for (let x = 0, at = 4 * row * axis.width; x < axis.width; x++, at += 4) {
      const node = nodes[x];
      if (!node) continue;
      const colour = 3 * funcOfNode[node];
      const fade = matched ? matched[node] || OPACITY.unmatched : waits[node] ? OPACITY.waiting : 1;
      data[at] = colours[colour];
      data[at + 1] = colours[colour + 1];
      data[at + 2] = colours[colour + 2];
      data[at + 3] = opacity[x] * fade;
    }
  });
  const picture = new OffscreenCanvas(image.width, image.height);
  picture.getContext("2d")?.putImageData(image, 0, 0);
  return picture;
}

/** @param {CanvasRenderingContext2D} pen @param {Trace} trace @param {Uint32Array} nodes @param {number} y */
function labelRuns(pen, { scene, layer, axis }, nodes, y) {
  const [waits, ink] = [waitingNodes(scene.model), themeColour("ink")];
  for (let x = 0; x < axis.width; ) {
    const { func, left, right } = runAround(layer, nodes, x);
    const label = scene.model.functions[func].label;
    pen.fillStyle = waits[nodes[x]] || scene.matches ? ink : "black";
    if (func && right - left >= NARROWEST_LABEL)
      pen.fillText(fitName(pen, label, right - left - 8), axis.left + left + 4, y);
    x = right;
  }
}

/** Where rows are thinner than a name, the busiest get theirs first. @param {Trace} trace */
function namedRows({ scene, tracks, rowHeight }) {
  const { busy } = trackCosts(scene);
  const reach = Math.ceil(NAMED_ROW / rowHeight);
  const isCovered = new Uint8Array(tracks.length);
  return [...tracks.keys()]
    .sort((a, b) => busy[tracks[b]] - busy[tracks[a]])
    .filter(
      (row) => !isCovered[row] && isCovered.fill(1, Math.max(row - reach + 1, 0), row + reach),
    );
}

/** A line leads from a name to its row. @param {CanvasRenderingContext2D} pen @param {Trace} trace @param {number} scrollTop @param {number} height */
function paintNames(pen, trace, scrollTop, height) {
  const { scene, axis, tracks, rowHeight } = trace;
  const { model, state } = scene;
  const [ink, dim, isAlone] = [themeColour("ink"), themeColour("dim"), hasOneGroup(scene)];
  pen.font = "11px system-ui, sans-serif";
  for (const row of namedRows(trace)) {
    const y = (row + 0.5) * rowHeight - scrollTop;
    if (y < -rowHeight / 2 || y > height + rowHeight / 2) continue;
    const name = isAlone ? model.tracks[tracks[row]] : fullTrackName(model, tracks[row]);
    const cost = costText(model.metrics[state.metric], trackCosts(scene).busy[tracks[row]]);
    const costLeft = axis.left - LEADER - 4 - pen.measureText(cost).width;
    const line = rowHeight < NAMED_ROW ? Math.min(Math.max(y, 5), height - 5) : y;
    pen.fillStyle = ink;
    pen.fillText(fitText(pen, name, costLeft - 6), 0, line);
    pen.fillStyle = dim;
    pen.fillText(cost, costLeft, line);
    if (rowHeight < NAMED_ROW) pen.fillRect(axis.left - LEADER, y - 0.5, LEADER, 1);
  }
}

/** From a track's first sample to its last. @param {CanvasRenderingContext2D} pen @param {Trace} trace @param {number} row @param {number} top */
function paintLifetime(pen, { scene: { model, state }, axis, tracks, rowHeight }, row, top) {
  const { begin, end, firstOfTrack, endOfTrack } = stretchesOf(model, state.metric);
  const from = Math.max(begin[firstOfTrack[tracks[row]]], axis.from);
  const to = end[endOfTrack[tracks[row]] - 1];
  if (from < to) pen.fillRect(axis.placeOf(from), top, (to - from) / axis.pixelSpan, rowHeight);
}

/** @param {Trace} trace @param {Spot | null} spot of the cursor */
export function paintTrace(trace, spot) {
  const { scene, layer, axis, tracks, rowHeight } = trace;
  const { scrollTop, clientHeight } = byId("trace-scroll");
  const { pen } = prepareCanvas("trace", clientHeight);
  const first = Math.min(Math.floor(scrollTop / rowHeight), tracks.length - 1);
  const count = Math.min(Math.ceil(clientHeight / rowHeight) + 1, tracks.length - first);
  const rows = Array.from({ length: count }, (_, at) => pixelsOfRow(trace, first + at));
  const topOf = (/** @type {number} */ row) => row * rowHeight - scrollTop;
  const [ink, paper, chosen] = [
    themeColour("ink"),
    themeColour("paper"),
    new Set(scene.state.tracks),
  ];
  pen.fillStyle = themeColour("lifetime");
  rows.forEach((_, at) => paintLifetime(pen, trace, first + at, topOf(first + at)));
  paintNames(pen, trace, scrollTop, clientHeight);
  pen.imageSmoothingEnabled = false;
  pen.drawImage(imageOfRows(trace, rows), axis.left, topOf(first), axis.width, count * rowHeight);
  rows.forEach(({ nodes }, at) => {
    const [row, top] = [first + at, topOf(first + at)];
    pen.fillStyle = paper;
    if (rowHeight > 5) pen.fillRect(axis.left, Math.round(top + rowHeight) - 1, axis.width, 1);
    if (rowHeight >= NAMED_ROW) labelRuns(pen, trace, nodes, top + rowHeight / 2);
    pen.fillStyle = `${paper}b8`;
    if (chosen.size && !chosen.has(tracks[row])) pen.fillRect(0, top, innerWidth, rowHeight);
  });
  if (!spot) return;
  const { left, right } = runAround(layer, pixelsOfRow(trace, spot.row).nodes, spot.x);
  pen.strokeStyle = ink;
  pen.lineWidth = 1.5;
  pen.strokeRect(axis.left + left, topOf(spot.row), right - left, rowHeight);
}
