// All tracks along the time axis, coloured by the function at one depth of their stacks.
import { showMenu } from "./actions.js";
import { nodesUnder, waitingNodes } from "./activity.js";
import { Axis, RULER_HEIGHT, chosenSpan, momentText, offerSpans, paintRuler } from "./axis.js";
import {
  byId,
  costText,
  element,
  fitName,
  fitText,
  prepareCanvas,
  remembered,
  shareText,
  themeColour,
} from "./display.js";
import { costsInLayer, layerOf } from "./layer.js";
import { offerTips, onSecondClick, placeIn, revealRow } from "./pointer.js";
import { probeTrack, stretchesOf } from "./stretches.js";
import {
  chooseTracks,
  fullTrackName,
  groupsOf,
  hasOneGroup,
  nameWidth,
  trackCosts,
} from "./tracks.js";

/** @import { Scene } from "./display.js" */
/** @import { Layer } from "./layer.js" */
/** @typedef {{scene: Scene, layer: Layer, axis: Axis, tracks: number[], rowHeight: number}} Trace */
/** @typedef {{row: number, x: number}} Spot */

const TALLEST_ROW = 44;
const NAMED_ROW = 14; // the least height that a name fits in
const LEADER = 8;
const PROBES_A_PIXEL = 3;
const NARROWEST_LABEL = 48;
const MOST_IN_KEY = 12;
const FRAMES_IN_TIP = 4;
const OPACITY = { full: 255, partly: 190, glimpsed: 130, waiting: 0.4, unmatched: 0.15 };

/** @type {{track: number, time: number} | null} */
let cursor = null;

const matchedNodes = remembered((/** @type {Scene} */ { model, matches }) =>
  matches ? nodesUnder(model, matches) : null,
);

/** For each pixel of a row, the node that it shows and its opacity. @param {Trace} trace @param {number} row */
function pixelsOfRow({ scene: { model, state }, layer: { funcOfNode }, axis, tracks }, row) {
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
function runAround({ funcOfNode }, nodes, x) {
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

/** @param {Trace} trace @returns {Spot | null} */
function cursorSpot({ axis, tracks }) {
  const row = tracks.indexOf(cursor?.track ?? -1);
  const x = Math.floor(axis.placeOf(cursor?.time ?? 0) - axis.left);
  return row < 0 ? null : { row, x: Math.min(Math.max(x, 0), axis.width - 1) };
}

/** @param {Trace} trace */
function paintTrace(trace) {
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
  const spot = cursorSpot(trace);
  if (!spot) return;
  const { left, right } = runAround(layer, pixelsOfRow(trace, spot.row).nodes, spot.x);
  pen.strokeStyle = ink;
  pen.lineWidth = 1.5;
  pen.strokeRect(axis.left + left, topOf(spot.row), right - left, rowHeight);
}

/** The function, and some of what it was calling at that moment. @param {Trace} trace @param {Spot} spot */
function describeSpot(trace, { row, x }) {
  const { scene, layer, axis, tracks } = trace;
  const { functions, nodes } = scene.model;
  const name = fullTrackName(scene.model, tracks[row]);
  if (x < 0) return [name];
  const where = `${name}, at ${momentText(axis.timeAt(axis.left + x), axis.pixelSpan)}`;
  const leaf = pixelsOfRow(trace, row).nodes[x];
  const callees = [];
  for (let node = leaf; nodes.depth[node] > layer.depth; node = nodes.parent[node])
    callees.push(`↳ ${functions[nodes.func[node]].label}`);
  callees.reverse();
  if (callees.length > FRAMES_IN_TIP + 1)
    callees.splice(FRAMES_IN_TIP / 2, callees.length - FRAMES_IN_TIP, "⋮");
  return [leaf ? functions[layer.funcOfNode[leaf]].label : "No sample", ...callees, where];
}

/** @param {Trace} trace @param {Spot} spot */
function functionAt(trace, { row, x }) {
  return trace.layer.funcOfNode[pixelsOfRow(trace, row).nodes[x]] ?? 0;
}

/** @param {Trace} trace @param {Spot} spot */
function selectSpot(trace, spot) {
  const { scene, axis, tracks } = trace;
  cursor = { track: tracks[spot.row], time: axis.timeAt(axis.left + spot.x + 0.5) };
  scene.change({ func: functionAt(trace, spot) }, true);
}

/** @param {Trace} trace @param {Spot} spot */
function openChart({ scene, tracks }, { row }) {
  scene.change({ view: "chart", tracks: [tracks[row]] });
}

/** @param {Trace} trace @param {KeyboardEvent} event */
function handleKey(trace, event) {
  if (event.altKey || !/^Arrow|^Enter$/.test(event.key)) return;
  event.preventDefault();
  const spot = cursorSpot(trace);
  if (!spot) return selectSpot(trace, { row: 0, x: trace.axis.width >> 1 });
  if (event.key === "Enter") return openChart(trace, spot);
  const { left, right } = runAround(trace.layer, pixelsOfRow(trace, spot.row).nodes, spot.x);
  const row = spot.row + ({ ArrowUp: -1, ArrowDown: 1 }[event.key] ?? 0);
  const x = { ArrowLeft: left - 1, ArrowRight: right }[event.key] ?? spot.x;
  if (row < 0 || row >= trace.tracks.length || x < 0 || x >= trace.axis.width) return;
  revealRow(byId("trace-scroll"), row, trace.rowHeight);
  selectSpot(trace, { row, x });
}

/** @param {Trace} trace */
function offerInput(trace) {
  const { scene, axis, tracks, rowHeight } = trace;
  const scroll = byId("trace-scroll");
  const hit = (/** @type {MouseEvent} */ event) => {
    const { x, y } = placeIn(scroll, event);
    const spot = { row: Math.floor(y / rowHeight), x: Math.floor(x - axis.left) };
    return spot.row in tracks && spot.x < axis.width ? spot : undefined;
  };
  for (const target of [byId("ruler"), scroll]) offerSpans(scene, target, axis);
  offerTips(scroll, (event) => {
    const spot = hit(event);
    return spot && describeSpot(trace, spot);
  });
  scroll.onscroll = () => paintTrace(trace);
  scroll.onkeydown = (event) => handleKey(trace, event);
  scroll.onclick = (event) => {
    const spot = hit(event);
    if (!spot) return;
    onSecondClick(() => openChart(trace, spot));
    if (spot.x >= 0) selectSpot(trace, spot);
    else chooseTracks(scene, [tracks[spot.row]], event.shiftKey || event.ctrlKey || event.metaKey);
  };
  scroll.oncontextmenu = (event) => {
    const spot = hit(event);
    if (spot && functionAt(trace, spot)) showMenu(scene, functionAt(trace, spot), event);
  };
}

/** @param {Scene} scene @param {Layer} layer */
function showKey(scene, layer) {
  const { model, state, root } = scene;
  const costs = costsInLayer(scene, layer);
  const entries = costs.slice(0, MOST_IN_KEY).map(({ func, cost }) => {
    const { label, name } = model.functions[func];
    const swatch = element("span", "swatch");
    const share = element("span", "dim", shareText(cost, root.size));
    const entry = element("button", "", swatch, element("span", "label", label), share);
    swatch.style.background = `rgb(${layer.colours.subarray(3 * func, 3 * func + 3)})`;
    entry.title = `${name}\n${costText(model.metrics[state.metric], cost)} at this depth`;
    entry.onclick = () => scene.change({ func }, true);
    return entry;
  });
  const rest = costs.length - entries.length;
  byId("trace-key").replaceChildren(...entries, element("span", "dim", rest ? `${rest} more` : ""));
}

/** @param {Scene} scene @param {number} levels */
export function deepenTrace(scene, levels) {
  if (scene.state.view !== "trace") return;
  const { depth, deepest } = layerOf(scene);
  scene.change({ depth: Math.min(Math.max(depth + levels, 1), deepest) }, true);
}

/** @param {Scene} scene */
export function showTrace(scene) {
  const { model } = scene;
  const [layer, scroll] = [layerOf(scene), byId("trace-scroll")];
  const slider = /** @type {HTMLInputElement} */ (byId("depth"));
  const fits = /** @type {HTMLInputElement} */ (byId("fit"));
  const all = groupsOf(scene).flatMap(({ members }) => members.map(({ tracks }) => tracks[0]));
  const tasks = all.filter((track) => model.trackFacts[track].isTask);
  const tracks = tasks.length ? tasks : all;
  Object.assign(slider, { max: layer.deepest, value: layer.depth });
  slider.oninput = () => scene.change({ depth: slider.valueAsNumber }, true);
  fits.onchange = () => showTrace(scene);
  byId("depth-text").textContent = `${layer.depth} of ${layer.deepest}`;
  byId("caption").textContent = "Coloured by the function at this depth. Waiting is paler.";
  showKey(scene, layer);
  const rulerPen = prepareCanvas("ruler", RULER_HEIGHT).pen;
  const even = Math.min(scroll.clientHeight / tracks.length, TALLEST_ROW);
  const rowHeight = Math.max(
    even < NAMED_ROW ? even : Math.floor(even),
    fits.checked ? 1 : NAMED_ROW + 2,
  );
  const axis = new Axis(chosenSpan(scene), nameWidth(), byId("trace").clientWidth - nameWidth());
  const trace = { scene, layer, axis, tracks, rowHeight };
  byId("fit-label").hidden = even >= NAMED_ROW;
  byId("trace-depth").style.height =
    `${Math.max(Math.floor(tracks.length * rowHeight) - scroll.clientHeight, 0)}px`;
  paintRuler(rulerPen, axis);
  paintTrace(trace);
  offerInput(trace);
}
