// The list of tracks: its groups, its order and its names.
import { sumTracks } from "./activity.js";
import { costText, remembered } from "./display.js";

/** @import { Scene } from "./display.js" */
/** @import { Model } from "./model.js" */
/** @typedef {{name: string, tracks: number[], busy: number, waiting: number}} Lane a track, or a group */
/** @typedef {Lane & {members: Lane[]}} Group the threads of a process or rank */

const NAME_WIDTH = 250;
const NAME_ORDER = new Intl.Collator("en", { numeric: true });

/** @type {Record<string, (a: Lane, b: Lane) => number>} */
const ORDERS = {
  busy: (a, b) => b.busy - a.busy,
  waiting: (a, b) => b.waiting - a.waiting,
  start: () => 0,
  name: (a, b) => NAME_ORDER.compare(a.name.replace(/^\d+ /, ""), b.name.replace(/^\d+ /, "")),
};

const costsOfTracks = remembered((/** @type {Scene} */ { model, state }) =>
  sumTracks(model, state),
);
const costsOfWhole = remembered((/** @type {Scene} */ { model, state }) =>
  sumTracks(model, { ...state, range: [] }),
);
const sortedGroups = remembered(groupTracks);

/** The trace is there to show a pattern, which sorting would break up. @param {Scene} scene */
export function orderOf({ state }) {
  if (Object.hasOwn(ORDERS, state.order)) return state.order;
  return state.view === "trace" ? "start" : "busy";
}

/** @param {Scene} scene */
export function trackCosts(scene) {
  if (!scene.state.range.length) return costsOfWhole([scene.model, scene.state.metric], scene);
  return costsOfTracks([scene.model, scene.state.metric, String(scene.state.range)], scene);
}

/** A program's folder would crowd out its name. @param {Model} model @param {number} track */
function groupName({ trackFacts }, track) {
  return trackFacts[track].group.replace(/(?<=^\d+ )\S*\//, "");
}

/** @param {Scene} scene @returns {Group[]} */
function groupTracks(scene) {
  const { tracks, trackFacts } = scene.model;
  const { busy, waiting } = trackCosts(scene);
  const order = ORDERS[orderOf(scene)];
  /** @type {Map<string | number, Group>} */
  const groups = new Map();
  tracks.forEach((name, track) => {
    const label = groupName(scene.model, track);
    const empty = { name: label || name, tracks: [], busy: 0, waiting: 0, members: [] };
    const group = groups.get(label || track) ?? /** @type {Group} */ (empty);
    groups.set(label || track, group);
    group.members.push({ name, tracks: [track], busy: busy[track], waiting: waiting[track] });
    group.tracks.push(track);
    group.busy += busy[track];
    group.waiting += waiting[track];
  });
  for (const { members } of groups.values()) members.sort(order);
  const isLast = (/** @type {Group} */ group) => +!trackFacts[group.tracks[0]].isTask;
  return [...groups.values()].sort((a, b) => isLast(a) - isLast(b) || order(a, b));
}

/** @param {Scene} scene */
export function groupsOf(scene) {
  return sortedGroups([trackCosts(scene), orderOf(scene)], scene);
}

/** Of those that are selected, if any are. @param {Scene} scene */
export function busiestTrack(scene) {
  const { model, state } = scene;
  const { busy } = costsOfWhole([model, state.metric], scene);
  const among = state.tracks.length ? state.tracks : [...model.tracks.keys()];
  const cost = (/** @type {number} */ track) => (model.trackFacts[track].isTask ? busy[track] : -1);
  return among.reduce((best, track) => (cost(track) > cost(best) ? track : best));
}

/** With the group's name, if that says more. @param {Model} model @param {number} track */
export function fullTrackName(model, track) {
  const [group, name] = [groupName(model, track), model.tracks[track]];
  return `${group} `.startsWith(`${name} `) ? group : [group, name].filter(Boolean).join(" › ");
}

/** Then its name would add nothing to those of its tracks. @param {Scene} scene */
export function hasOneGroup(scene) {
  return (
    groupsOf(scene).filter(({ tracks }) => scene.model.trackFacts[tracks[0]].isTask).length < 2
  );
}

/** @param {Scene} scene @param {{busy: number, waiting: number}} lane */
export function describeLane({ model, state }, { busy, waiting }) {
  const text = (/** @type {number} */ cost) => costText(model.metrics[state.metric], cost);
  return waiting ? `${text(busy)} busy, ${text(waiting)} waiting` : text(busy);
}

/** Choosing the same tracks again lets them go. @param {Scene} scene @param {number[]} tracks @param {boolean} adds */
export function chooseTracks(scene, tracks, adds) {
  const picked = new Set(tracks);
  const others = scene.state.tracks.filter((track) => !picked.has(track));
  const wereChosen = others.length + tracks.length === scene.state.tracks.length;
  if (wereChosen && (adds || !others.length)) scene.change({ tracks: others });
  else scene.change({ tracks: adds ? [...others, ...tracks] : tracks });
}

/** The room for names, left of the tracks. */
export function nameWidth() {
  return Math.min(NAME_WIDTH, Math.round(innerWidth / 3));
}
