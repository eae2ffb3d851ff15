// One track's stacks along the time axis.
import { Axis, RULER_HEIGHT, chosenSpan, momentText, offerSpans, paintRuler } from "./axis.js";
import { showBoxes } from "./boxes.js";
import { byId, prepareCanvas, timeText } from "./display.js";
import { paleColourOf } from "./palette.js";
import { probeTrack } from "./stretches.js";
import { busiestTrack, fullTrackName } from "./tracks.js";

/** @import { Box } from "./boxes.js" */
/** @import { Scene } from "./display.js" */
/** @import { Model } from "./model.js" */

const PROBES_A_PIXEL = 7;
const WIDEST_BRIDGE = 3; // pixels
const NEARLY_ALL = 0.85;

/**
 * The stack that stands for a pixel: the first of its probes that has all the frames which most of
 * them share. So a stray sample cuts no long call in two, and the frames below are a fair draw.
 * @param {Model["nodes"]} nodes @param {Int32Array} probes
 */
function typicalNode({ parent, end }, probes) {
  const found = probes.filter(Boolean).map(Math.abs);
  const sorted = found.toSorted();
  const half = sorted.length >> 1;
  // The nodes below a frame are a run of numbers, so a frame that most share is above the median.
  const isShared = (/** @type {number} */ node) =>
    sorted.some((low, at) => low >= node && sorted[at + half] < end[node]);
  let shared = sorted[half] ?? 0;
  while (shared && !isShared(shared)) shared = parent[shared];
  return found.find((node) => node >= shared && node < end[shared]) ?? 0;
}

/** Across a short pause, the frames that both sides share go on. @param {Model["nodes"]} nodes @param {Uint32Array} columns */
function bridgePauses({ parent, end }, columns) {
  let last = -1;
  columns.forEach((node, x) => {
    if (!node) return;
    if (last >= 0 && x - last > 1 && x - last <= WIDEST_BRIDGE + 1) {
      let shared = columns[last];
      while (node < shared || node >= end[shared]) shared = parent[shared];
      columns.fill(shared, last + 1, x);
    }
    last = x;
  });
  return columns;
}

/** The node of each pixel, and an empty one to end with. @param {Scene} scene @param {number} track @param {Axis} axis */
function columnsOf({ model, state }, track, axis) {
  const probes = new Int32Array(axis.width * PROBES_A_PIXEL);
  probeTrack(model, state.metric, track, axis, probes);
  const columns = Uint32Array.from({ length: axis.width + 1 }, (_, x) =>
    typicalNode(model.nodes, probes.subarray(x * PROBES_A_PIXEL, (x + 1) * PROBES_A_PIXEL)),
  );
  return bridgePauses(model.nodes, columns);
}

/** The first row that no one function nearly fills: above it, nothing changes. @param {Box[][]} rows */
function firstVariedRow(rows) {
  const whole = (rows[0] ?? []).reduce((sum, { width }) => sum + width, 0);
  const isVaried = (/** @type {Box[]} */ row) => {
    const widths = new Map();
    for (const { func, width } of row) widths.set(func, (widths.get(func) ?? 0) + width);
    return Math.max(...widths.values()) < NEARLY_ALL * whole;
  };
  return Math.max(rows.findIndex(isVaried), 0);
}

/** @param {Model} model @param {Uint32Array} columns */
function layOut(model, columns) {
  const { parent, func, inlined, depth } = model.nodes;
  /** @type {Box[][]} */
  const rows = [];
  let previous = 0;
  for (const [x, next] of columns.entries()) {
    // Climbs from both stacks to the frame that they share: calls end on one side, begin on the other.
    for (let ended = previous, begun = next; ended !== begun; ) {
      if (depth[ended] >= depth[begun]) {
        const box = /** @type {Box} */ (rows[depth[ended] - 1].at(-1));
        box.width = x - box.left;
        ended = parent[ended];
      } else {
        const row = depth[begun] - 1;
        const box = { func: func[begun], inlined: inlined[begun] > 0, row, left: x, width: 0 };
        (rows[row] ??= []).push(box);
        begun = parent[begun];
      }
    }
    previous = next;
  }
  return rows;
}

/** @param {Scene} scene */
export function showChart(scene) {
  const { model } = scene;
  const track = busiestTrack(scene);
  const name = fullTrackName(model, track);
  const hint = model.tracks.length > 1 ? " Choose another track above." : "";
  const whose =
    model.trackKind === "threads" ? "its stacks" : "the stacks of all its threads, mixed,";
  byId("caption").textContent = `${name}: ${whose} in order of time.${hint}`;
  const axis = new Axis(chosenSpan(scene), 0, byId("flame").clientWidth);
  const rows = layOut(model, columnsOf(scene, track, axis));
  /** @type {Record<number, string>} */
  const colours = {};
  const spanOf = (/** @type {Box} */ { left, width }) =>
    [left, left + width].map((x) => axis.timeAt(x));
  if (!rows.length) byId("caption").textContent = `${name} has no samples in this time.${hint}`;
  paintRuler(prepareCanvas("ruler", RULER_HEIGHT).pen, axis);
  showBoxes(scene, {
    key: `chart ${track}`,
    rows,
    mainRow: firstVariedRow(rows),
    roomAbove: 0.25,
    isBehind: () => false,
    colourOf: ({ func, inlined }) =>
      (colours[2 * func + +inlined] ??= paleColourOf(model.functions[func], inlined)),
    labelOf: (box) => model.functions[box.func].label,
    describe: (box) => {
      const { label, module } = model.functions[box.func];
      const [from, to] = spanOf(box).map((time) => momentText(time, axis.pixelSpan));
      const length = timeText(box.width * axis.pixelSpan);
      return [label, `Seen from ${from} to ${to} (${length}), in one call or many`, module];
    },
    open: (box) => scene.change({ time: spanOf(box), func: box.func }),
  });
  for (const id of ["ruler", "flame-scroll"]) offerSpans(scene, byId(id), axis);
}
