// The whole recording above every view: the gauges, and a row for each thread, process or rank.
// Drag to choose a time; click a row to choose its tracks.
import { KINDS, MARKED, WAITING, sumBuckets } from "./activity.js";
import {
  Axis,
  RULER_HEIGHT,
  momentText,
  moveSpan,
  offerSpans,
  paintRuler,
  wholeSpan,
} from "./axis.js";
import {
  byId,
  costText,
  element,
  prepareCanvas,
  remembered,
  themeColour,
  timeText,
} from "./display.js";
import { GAUGE_HEIGHT, describeGauge, paintGauge } from "./gauges.js";
import { offerTips, placeIn, revealRow } from "./pointer.js";
import { chooseTracks, describeLane, groupsOf, hasOneGroup, nameWidth, orderOf } from "./tracks.js";

/** @import { Scene } from "./display.js" */
/** @import { Group, Lane } from "./tracks.js" */
/** @typedef {{lane: Lane, group: Group, isHeading: boolean, isMember: boolean}} Row */

const ROW_HEIGHT = 18;
const ROWS_IN_SIGHT = 7;
const SCROLLBAR_ROOM = 16;
const MOST_OPEN_GROUPS = 2; // with more, they start folded
const ROWS_SUMMED_AT_ONCE = 128;
const KEY_STEP = 0.25; // of the chosen span
/** From the bottom of a bar up. @type {[number, string][]} */
const KIND_COLOURS = [
  [MARKED, "marked"],
  [0, "busy"],
  [MARKED | WAITING, "match"],
  [WAITING, "waiting"],
];

/** The groups that were opened or folded by hand, by their first track. @type {Map<number, boolean>} */
const opened = new Map();
/** The row that the arrow keys move from. */
let cursorKey = "";

const keyOf = (/** @type {Row} */ row) => `${row.isHeading} ${row.lane.tracks[0]}`;
const sumsOfRows = remembered(sumRows);

/** @param {Scene} scene @returns {Row[]} */
function listRows(scene) {
  const groups = groupsOf(scene);
  const crowds = groups.filter(({ members }) => members.length > 1).length;
  const isAlone = hasOneGroup(scene);
  return groups.flatMap((group) => {
    const row = { lane: group, group, isHeading: false, isMember: false };
    const members = group.members.map((lane) => ({ ...row, lane, isMember: !isAlone }));
    if (isAlone) return members;
    if (members.length < 2) return [row];
    const isOpen = opened.get(group.tracks[0]) ?? crowds <= MOST_OPEN_GROUPS;
    return [{ ...row, isHeading: true }, ...(isOpen ? members : [])];
  });
}

/** All tracks together, and then each row. The selected function or the matches are marked.
 * @param {{scene: Scene, rows: Row[]}} request */
function sumRows({ scene: { model, state, matches }, rows }) {
  const selected = new Uint8Array(model.functions.length).fill(1, state.func, state.func + 1);
  const sets = [[...model.tracks.keys()], ...rows.map(({ lane }) => lane.tracks)];
  return sumBuckets(model, state.metric, sets, matches ?? (state.func ? selected : null));
}

/** Sums a few screens at once, so that scrolling seldom has to. @param {Scene} scene @param {Row[]} rows @param {number} first */
function sumsAround(scene, rows, first) {
  const { model, state } = scene;
  const start = first - (first % (ROWS_SUMMED_AT_ONCE / 2));
  const near = rows.slice(start, start + ROWS_SUMMED_AT_ONCE);
  // A change of order alone needs no new sums.
  const keys = near.map(keyOf).sort();
  const byKey = new Map(near.map((row) => [keyOf(row), row]));
  const [all, ...sums] = sumsOfRows([model, state.metric, state.search || state.func, `${keys}`], {
    scene,
    rows: keys.map((key) => /** @type {Row} */ (byKey.get(key))),
  });
  return { all, ofRows: new Map(keys.map((key, at) => [key, sums[at]])) };
}

/** The most work in one bucket. @param {Float32Array} sums */
function peakOf(sums) {
  let peak = 0;
  for (let at = 0; at < sums.length; at += KINDS)
    peak = Math.max(peak, sums[at] + sums[at + MARKED]);
  return peak;
}

/** The cost that fills a bar. @param {Scene} scene @param {Float32Array[]} peers sums that share a scale */
function fullCost({ model, state }, peers) {
  const least = model.metrics[state.metric].unitKind === "time" ? model.bucketSpan : 1;
  return Math.max(least, ...peers.map(peakOf));
}

/**
 * @param {CanvasRenderingContext2D} pen @param {Axis} axis @param {Float32Array} sums
 * @param {{top: number, height: number, full: number}} place
 */
function paintBars(pen, axis, sums, { top, height, full }) {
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

/** @param {Scene} scene @param {Float32Array} sums @param {number} bucket */
function describeBucket(scene, sums, bucket) {
  const { buckets, bucketSpan } = scene.model;
  if (bucket < 0 || bucket >= buckets) return undefined;
  const [busy, waiting] = [0, WAITING].map(
    (kind) => sums[bucket * KINDS + kind] + sums[bucket * KINDS + kind + MARKED],
  );
  const start = momentText(bucket * bucketSpan, bucketSpan);
  return [describeLane(scene, { busy, waiting }), `in ${timeText(bucketSpan)} from ${start}`];
}

/** Fades the time that is not chosen. @param {CanvasRenderingContext2D} pen @param {Axis} axis @param {number[]} time @param {number} top */
function veil(pen, axis, time, top) {
  if (!time.length) return;
  const [from, to] = time.map((edge) => axis.placeOf(edge));
  pen.fillStyle = `${themeColour("paper")}b8`;
  pen.fillRect(axis.left, top, from - axis.left, pen.canvas.height);
  pen.fillRect(to, top, axis.left + axis.width - to, pen.canvas.height);
  pen.fillStyle = themeColour("dim");
  for (const x of [from - 1, to]) pen.fillRect(x, top, 1, pen.canvas.height);
}

/** @param {Scene} scene @param {Axis} axis @param {Float32Array | null} all is left out where the rows say as much */
function showOverview(scene, axis, all) {
  const { model, state } = scene;
  const metric = model.metrics[state.metric];
  const allTop = RULER_HEIGHT + GAUGE_HEIGHT * model.gauges.length;
  const { canvas, pen } = prepareCanvas("overview", allTop + (all ? GAUGE_HEIGHT : 0));
  const bucketWidth = axis.width / model.buckets;
  paintRuler(pen, axis);
  model.gauges.forEach((gauge, row) => {
    const top = RULER_HEIGHT + row * GAUGE_HEIGHT;
    paintGauge(pen, gauge, { left: axis.left, top, bucketWidth }, state.range);
  });
  if (all) {
    paintBars(pen, axis, all, {
      top: allTop,
      height: GAUGE_HEIGHT - 3,
      full: fullCost(scene, [all]),
    });
    const count = ` (${model.trackFacts.filter(({ isTask }) => isTask).length})`;
    pen.fillStyle = themeColour("ink");
    pen.fillText(`${metric.name} of all ${model.trackKind}${count}`, 0, allTop + 10, axis.left - 6);
  }
  veil(pen, axis, state.time, RULER_HEIGHT);
  offerSpans(scene, canvas, axis, model.bucketSpan);
  offerTips(canvas, (event) => {
    const { x, y } = placeIn(canvas, event);
    const gauge = model.gauges[Math.floor((y - RULER_HEIGHT) / GAUGE_HEIGHT)];
    const bucket = Math.floor((x - axis.left) / bucketWidth);
    if (gauge) return [describeGauge(gauge, bucket)];
    return all && y >= allTop ? describeBucket(scene, all, bucket) : undefined;
  });
  canvas.onclick = () => scene.change({ time: [] });
}

/** @param {Scene} scene @param {Row[]} rows @param {number} at @param {Set<number>} chosen */
function nameElement(scene, rows, at, chosen) {
  const { lane, isHeading, isMember } = rows[at];
  const cost = orderOf(scene) === "waiting" ? lane.waiting : lane.busy;
  const name = element(
    "div",
    keyOf(rows[at]) === cursorKey ? "track cursor" : "track",
    element("span", "fold", !isHeading ? "" : rows[at + 1]?.isMember ? "▾" : "▸"),
    element("span", isMember ? "label member" : "label", lane.name),
    element("span", "dim", cost ? costText(scene.model.metrics[scene.state.metric], cost) : ""),
  );
  name.role = "option";
  name.ariaSelected = String(lane.tracks.every((track) => chosen.has(track)));
  Object.assign(name.style, { top: `${at * ROW_HEIGHT}px`, width: `${nameWidth()}px` });
  return name;
}

/** @param {Scene} scene @param {Axis} axis @param {Row[]} rows */
function paintRows(scene, axis, rows) {
  const { scrollTop, clientHeight } = byId("tracks");
  const { pen } = prepareCanvas("activity", clientHeight);
  const first = Math.floor(scrollTop / ROW_HEIGHT);
  const inSight = rows.slice(first, first + clientHeight / ROW_HEIGHT + 2);
  const { ofRows } = sumsAround(scene, rows, first);
  const chosen = new Set(scene.state.tracks);
  const full = fullCost(scene, [...ofRows.values()]);
  const isTime = scene.model.metrics[scene.state.metric].unitKind === "time";
  inSight.forEach((row, at) => {
    const sums = ofRows.get(keyOf(row));
    if (!sums) return;
    pen.globalAlpha = chosen.size && !row.lane.tracks.some((id) => chosen.has(id)) ? 0.3 : 1;
    paintBars(pen, axis, sums, {
      top: (first + at) * ROW_HEIGHT - scrollTop + 1,
      height: ROW_HEIGHT - 2,
      full: isTime && !row.isHeading ? scene.model.bucketSpan : full,
    });
  });
  pen.globalAlpha = 1;
  veil(pen, axis, scene.state.time, 0);
  byId("track-names").replaceChildren(
    ...inSight.map((_, at) => nameElement(scene, rows, first + at, chosen)),
  );
}

/** @param {Scene} scene @param {Row[]} rows @param {KeyboardEvent} event */
function handleKey(scene, rows, event) {
  const at = rows.findIndex((row) => keyOf(row) === cursorKey);
  const row = rows[at];
  const move = {
    ArrowUp: -1,
    ArrowDown: 1,
    PageUp: -ROWS_IN_SIGHT,
    PageDown: ROWS_IN_SIGHT,
    Home: -rows.length,
    End: rows.length,
  }[event.key];
  const side = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
  if (event.altKey || !(move || side || ["Enter", " "].includes(event.key))) return;
  event.preventDefault();
  if (move) {
    const next = Math.min(Math.max(at + move, 0), rows.length - 1);
    cursorKey = keyOf(rows[next]);
    revealRow(byId("tracks"), next, ROW_HEIGHT);
  } else if (!side) {
    return row && chooseTracks(scene, row.lane.tracks, event.key === " " || event.shiftKey);
  } else if (row?.isHeading || row?.isMember) {
    opened.set(row.group.tracks[0], side > 0);
    if (side < 0) cursorKey = keyOf({ ...row, lane: row.group, isHeading: true });
  } else return moveSpan(scene, 1, side * KEY_STEP);
  showTimeline(scene);
}

/** @param {Scene} scene @param {Axis} axis @param {Row[]} rows */
function showRows(scene, axis, rows) {
  const list = byId("tracks");
  const indexAt = (/** @type {MouseEvent} */ event) =>
    Math.floor(placeIn(list, event).y / ROW_HEIGHT);
  list.style.maxHeight = `${rows.length * ROW_HEIGHT}px`;
  list.style.height ||= `${ROWS_IN_SIGHT * ROW_HEIGHT}px`;
  list.classList.toggle("long", rows.length > ROWS_IN_SIGHT);
  byId("track-names").style.height = list.style.maxHeight;
  paintRows(scene, axis, rows);
  list.onscroll = () => paintRows(scene, axis, rows);
  list.onkeydown = (event) => handleKey(scene, rows, event);
  offerSpans(scene, list, axis, scene.model.bucketSpan);
  offerTips(list, (event) => {
    const row = rows[indexAt(event)];
    if (!row) return undefined;
    const within = row.isHeading ? `${row.lane.tracks.length} threads` : row.group.name;
    return [row.lane.name, within === row.lane.name ? "" : within, describeLane(scene, row.lane)];
  });
  list.onclick = (event) => {
    const row = rows[indexAt(event)];
    const { x } = placeIn(list, event);
    if (!row || x >= axis.left + axis.width) return;
    cursorKey = keyOf(row);
    if (!row.isHeading || x > ROW_HEIGHT)
      return chooseTracks(scene, row.lane.tracks, event.shiftKey || event.ctrlKey || event.metaKey);
    opened.set(row.group.tracks[0], !rows[indexAt(event) + 1]?.isMember);
    showTimeline(scene);
  };
}

let revealedTracks = "";

/** A track that was chosen elsewhere, or by a link, is brought into sight. @param {Scene} scene */
function openChosenGroup(scene) {
  const { tracks } = scene.state;
  const isNew = revealedTracks !== String(tracks);
  revealedTracks = String(tracks);
  if (!isNew || tracks.length !== 1) return false;
  const group = groupsOf(scene).find((other) => other.tracks.includes(tracks[0]));
  opened.set(group?.tracks[0] ?? -1, true);
  cursorKey = `false ${tracks[0]}`;
  return true;
}

/** @param {Scene} scene */
export function showTimeline(scene) {
  const { model, state } = scene;
  const hasTimes = model.buckets > 1;
  byId("timeline").hidden = !!model.sideRuns || !(hasTimes || model.tracks.length > 1);
  if (byId("timeline").hidden) return;
  byId("tracks").hidden = state.view === "trace";
  byId("overview").hidden = !hasTimes;
  const left = nameWidth();
  const axis = new Axis(
    wholeSpan(scene),
    left,
    byId("timeline").clientWidth - left - SCROLLBAR_ROOM,
  );
  const reveals = !byId("tracks").hidden && openChosenGroup(scene);
  const rows = listRows(scene);
  if (!byId("tracks").hidden) showRows(scene, axis, rows);
  if (reveals) revealRow(byId("tracks"), rows.map(keyOf).indexOf(cursorKey), ROW_HEIGHT);
  const showsAll = byId("tracks").hidden || rows.length > ROWS_IN_SIGHT;
  const first = Math.floor(byId("tracks").scrollTop / ROW_HEIGHT);
  if (hasTimes) showOverview(scene, axis, showsAll ? sumsAround(scene, rows, first).all : null);
}
