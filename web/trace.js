// All tracks along the time axis, coloured by the function at one depth of their stacks.
import { showMenu } from "./actions.js";
import { Axis, RULER_HEIGHT, chosenSpan, momentText, offerSpans, paintRuler } from "./axis.js";
import { byId, costText, element, prepareCanvas, shareText } from "./display.js";
import { costsInLayer, layerOf } from "./layer.js";
import { offerTips, onSecondClick, placeIn, revealRow } from "./pointer.js";
import { NAMED_ROW, paintTrace, pixelsOfRow, runAround } from "./trace_picture.js";
import { chooseTracks, fullTrackName, groupsOf, nameWidth, trackCosts } from "./tracks.js";

/** @import { Scene } from "./display.js" */
/** @import { Layer } from "./layer.js" */
/** @import { Spot, Trace } from "./trace_picture.js" */

const TALLEST_ROW = 44;
const MOST_IN_KEY = 12;
const FRAMES_IN_TIP = 4;

/** @type {{track: number, time: number} | null} */
let cursor = null;

/** @param {Trace} trace @returns {Spot | null} */
function cursorSpot({ axis, tracks }) {
  const row = tracks.indexOf(cursor?.track ?? -1);
  const x = Math.floor(axis.placeOf(cursor?.time ?? 0) - axis.left);
  return row < 0 ? null : { row, x: Math.min(Math.max(x, 0), axis.width - 1) };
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
  scroll.onscroll = () => paintTrace(trace, cursorSpot(trace));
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
function listTracks(scene) {
  const all = groupsOf(scene).flatMap(({ members }) => members.map(({ tracks }) => tracks[0]));
  const tasks = all.filter((track) => scene.model.trackFacts[track].isTask);
  return tasks.length ? tasks : all;
}

/** The busiest of each so many tracks, so that no straggler is lost. @param {Scene} scene @param {number[]} tracks @param {number} many */
function busiestOfEach(scene, tracks, many) {
  const { busy } = trackCosts(scene);
  return Array.from({ length: Math.ceil(tracks.length / many) }, (_, row) =>
    tracks
      .slice(row * many, (row + 1) * many)
      .reduce((best, track) => (busy[track] > busy[best] ? track : best)),
  );
}

/** @param {Scene} scene @param {Layer} layer */
function showDepth(scene, { depth, deepest }) {
  const slider = /** @type {HTMLInputElement} */ (byId("depth"));
  Object.assign(slider, { max: deepest, value: depth });
  slider.oninput = () => scene.change({ depth: slider.valueAsNumber }, true);
  byId("depth-text").textContent = `${depth} of ${deepest}`;
}

/** @param {Scene} scene */
export function showTrace(scene) {
  const [layer, all] = [layerOf(scene), listTracks(scene)];
  const fits = /** @type {HTMLInputElement} */ (byId("fit"));
  showDepth(scene, layer);
  showKey(scene, layer);
  const { pen } = prepareCanvas("ruler", RULER_HEIGHT);
  const height = Math.max(byId("trace-scroll").clientHeight, 1);
  const many = fits.checked ? Math.ceil(all.length / height) : 1;
  const tracks = busiestOfEach(scene, all, many);
  const even = Math.min(height / tracks.length, TALLEST_ROW);
  const thinHeight = fits.checked ? even : NAMED_ROW + 2;
  const rowHeight = even < NAMED_ROW ? thinHeight : Math.floor(even);
  const left = nameWidth();
  const axis = new Axis(chosenSpan(scene), left, byId("trace").clientWidth - left);
  const trace = { scene, layer, axis, tracks, rowHeight };
  const note = many > 1 ? `A row is the busiest of ${many}.` : "Waiting is paler.";
  fits.onchange = () => showTrace(scene);
  byId("caption").textContent = `Coloured by the function at this depth. ${note}`;
  byId("fit-label").hidden = even >= NAMED_ROW;
  byId("trace-depth").style.height =
    `${Math.max(Math.floor(tracks.length * rowHeight) - height, 0)}px`;
  paintRuler(pen, axis);
  paintTrace(trace, cursorSpot(trace));
  offerInput(trace);
}
