// The gauges, and below them a track for each thread, process or rank. Drag to select a time; click
// a name to select a track.
import { sumActivity } from "./costs.js";
import { byId, prepareCanvas, themeColour, timeText } from "./display.js";
import { GAUGE_HEIGHT, describeGauge, paintGauge } from "./gauges.js";

/** @import { Scene } from "./display.js" */
/** @import { Model } from "./model.js" */

const AXIS_HEIGHT = 16;
const TRACKS_HEIGHT = 150;
const RUNNING_RGB = [46, 160, 110];
const WAITING_RGB = [130, 175, 235];

/** @type {Map<number, OffscreenCanvas>} */
const pictures = new Map();

/** One pixel for each track and bucket. @param {Model} model @param {number} metric */
function activityPicture(model, metric) {
  const { running, waiting } = sumActivity(model, metric);
  const pixels = new ImageData(model.buckets, model.tracks.length);
  const full =
    model.metrics[metric].unitKind === "time"
      ? model.bucketSpan
      : running.reduce((a, b) => Math.max(a, b), 1);
  running.forEach((run, at) => {
    const all = run + waiting[at];
    for (let part = 0; part < 3 && all; part++) {
      pixels.data[4 * at + part] =
        (RUNNING_RGB[part] * run + WAITING_RGB[part] * waiting[at]) / all;
    }
    pixels.data[4 * at + 3] = 255 * Math.sqrt(all / full);
  });
  const picture = new OffscreenCanvas(pixels.width, pixels.height);
  picture.getContext("2d")?.putImageData(pixels, 0, 0);
  return picture;
}

/** @param {Scene} scene @param {number[]} range */
function paintTimeline({ model, state }, range) {
  const height = Math.min(TRACKS_HEIGHT, 15 * model.tracks.length);
  const tracksTop = AXIS_HEIGHT + GAUGE_HEIGHT * model.gauges.length;
  const { canvas, pen, width } = prepareCanvas("timeline", tracksTop + height);
  const [left, rowHeight] = [Math.min(150, width / 4), height / model.tracks.length];
  const bucketWidth = (width - left) / model.buckets;
  const picture = pictures.get(state.metric) ?? activityPicture(model, state.metric);
  pictures.set(state.metric, picture);
  pen.imageSmoothingEnabled = rowHeight < 1;
  pen.drawImage(picture, left, tracksTop, width - left, height);

  const [paper, dim] = [themeColour("paper"), themeColour("dim")];
  const labelEvery = Math.ceil(12 / rowHeight);
  const chosen = new Set(state.tracks);
  pen.font = "11px system-ui, sans-serif";
  model.gauges.forEach((gauge, row) =>
    paintGauge(pen, gauge, { left, top: AXIS_HEIGHT + row * GAUGE_HEIGHT, bucketWidth }, range),
  );
  model.tracks.forEach((label, track) => {
    const top = tracksTop + track * rowHeight;
    pen.fillStyle = dim;
    if (track % labelEvery === 0) pen.fillText(label.slice(0, left / 6), 0, top + 7, left - 6);
    pen.fillStyle = paper;
    if (rowHeight > 5) pen.fillRect(left, top + rowHeight - 2, width, 2);
    pen.fillStyle = `${paper}c0`;
    if (chosen.size && !chosen.has(track)) pen.fillRect(0, top, width, rowHeight);
  });
  pen.fillStyle = `${paper}c0`;
  if (range.length) {
    pen.fillRect(left, AXIS_HEIGHT, range[0] * bucketWidth, tracksTop + height);
    pen.fillRect(left + range[1] * bucketWidth, AXIS_HEIGHT, width, tracksTop + height);
  }
  const duration = model.buckets * model.bucketSpan;
  const rough = (duration * 90) / (width - left);
  const tick =
    [1, 2, 5, 10]
      .map((step) => step * 10 ** Math.floor(Math.log10(rough)))
      .find((step) => step >= rough) ?? duration;
  pen.fillStyle = dim;
  for (let time = 0; time < duration; time += tick) {
    const x = left + (time / model.bucketSpan) * bucketWidth;
    pen.fillRect(x, 2, 1, 12);
    pen.fillText(time ? timeText(time) : "0", x + 4, 8);
  }
  return { canvas, left, tracksTop, rowHeight, bucketWidth };
}

/** @param {Scene} scene */
export function showTimeline(scene) {
  const { model, state, change } = scene;
  byId("timeline").hidden = !!model.sideRuns || model.buckets < 2;
  if (byId("timeline").hidden) return;
  const { canvas, left, tracksTop, rowHeight, bucketWidth } = paintTimeline(scene, state.range);
  const trackAt = (/** @type {MouseEvent} */ event) =>
    Math.floor((event.offsetY - tracksTop) / rowHeight);
  const bucketAt = (/** @type {MouseEvent} */ event) =>
    Math.min(Math.max(Math.round((event.offsetX - left) / bucketWidth), 0), model.buckets);
  /** @type {PointerEvent | null} */
  let press = null;
  const dragged = (/** @type {MouseEvent} */ event) =>
    press && Math.abs(press.offsetX - event.offsetX) > 3 && bucketAt(press) !== bucketAt(event)
      ? [bucketAt(press), bucketAt(event)].sort((a, b) => a - b)
      : null;
  canvas.onpointerdown = (event) => canvas.setPointerCapture((press = event).pointerId);
  canvas.onpointermove = (event) => {
    const gauge = model.gauges[Math.floor((event.offsetY - AXIS_HEIGHT) / GAUGE_HEIGHT)];
    canvas.title = gauge
      ? describeGauge(gauge, Math.floor((event.offsetX - left) / bucketWidth))
      : (model.tracks[trackAt(event)] ?? "");
    if (press) paintTimeline(scene, dragged(event) ?? state.range);
  };
  canvas.onpointerup = (event) => {
    const [range, track] = [dragged(event), trackAt(event)];
    const others = state.tracks.filter((other) => other !== track);
    if (range || !model.tracks[track]) change({ range: range ?? [] });
    else if (others.length < state.tracks.length) change({ tracks: others });
    else
      change({
        tracks: event.shiftKey || event.ctrlKey || event.metaKey ? [...others, track] : [track],
      });
  };
}
