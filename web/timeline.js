// The whole recording above every view: the ruler, the gauges and the tracks.
import { KINDS, MARKED, WAITING } from "./activity.js";
import { Axis, RULER_HEIGHT, momentText, offerSpans, paintRuler, wholeSpan } from "./axis.js";
import { fullCost, paintBars, veil } from "./bars.js";
import { byId, prepareCanvas, themeColour, timeText } from "./display.js";
import { GAUGE_HEIGHT, describeGauge, paintGauge } from "./gauges.js";
import { offerTips, placeIn } from "./pointer.js";
import { showTrackList } from "./track_list.js";
import { describeLane, nameWidth } from "./tracks.js";

/** @import { Scene } from "./display.js" */

const SCROLLBAR_ROOM = 16;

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

/** @param {Scene} scene */
export function showTimeline(scene) {
  const { model } = scene;
  const [timeline, hasTimes] = [byId("timeline"), model.buckets > 1];
  timeline.hidden = !!model.sideRuns || !(hasTimes || model.tracks.length > 1);
  if (timeline.hidden) return;
  byId("overview").hidden = !hasTimes;
  const left = nameWidth();
  const axis = new Axis(wholeSpan(scene), left, timeline.clientWidth - left - SCROLLBAR_ROOM);
  const all = showTrackList(scene, axis);
  if (hasTimes) showOverview(scene, axis, all);
}
