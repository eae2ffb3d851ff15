// A row for each thread, process or rank, with its name and its bars. Only those in sight are made.
import { sumBuckets } from "./activity.js";
import { moveSpan, offerSpans } from "./axis.js";
import { fullCost, paintBars, veil } from "./bars.js";
import { byId, costText, element, prepareCanvas, remembered } from "./display.js";
import { offerTips, placeIn, revealRow } from "./pointer.js";
import { chooseTracks, describeLane, groupsOf, hasOneGroup, nameWidth, orderOf } from "./tracks.js";

/** @import { Axis } from "./axis.js" */
/** @import { Scene } from "./display.js" */
/** @import { Group, Lane } from "./tracks.js" */
/** @typedef {{lane: Lane, group: Group, isHeading: boolean, isMember: boolean}} Row */

const ROW_HEIGHT = 18;
const ROWS_IN_SIGHT = 7;
const MOST_OPEN_GROUPS = 2; // with more, they start folded
const ROWS_SUMMED_AT_ONCE = 128;
const KEY_STEP = 0.25; // of the chosen span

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

/** @param {Scene} scene @param {Axis} axis @param {Row[]} rows @param {KeyboardEvent} event */
function handleKey(scene, axis, rows, event) {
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
  showTrackList(scene, axis);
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
  list.onkeydown = (event) => handleKey(scene, axis, rows, event);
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
    showTrackList(scene, axis);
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

/**
 * Gives the sums of all tracks together, unless the rows in sight say as much.
 * @param {Scene} scene @param {Axis} axis
 */
export function showTrackList(scene, axis) {
  const list = byId("tracks");
  list.hidden = scene.state.view === "trace"; // which has the tracks as its own rows
  const reveals = !list.hidden && openChosenGroup(scene);
  const rows = listRows(scene);
  if (!list.hidden) showRows(scene, axis, rows);
  if (reveals) revealRow(list, rows.map(keyOf).indexOf(cursorKey), ROW_HEIGHT);
  if (!list.hidden && rows.length <= ROWS_IN_SIGHT) return null;
  return sumsAround(scene, rows, Math.floor(list.scrollTop / ROW_HEIGHT)).all;
}
