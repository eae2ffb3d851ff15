// The curves above the tracks: resident memory and rates of I/O, with their spread across ranks.
import { sizeText, themeColour } from "./display.js";

/** @import { Gauge } from "./model.js" */

export const GAUGE_HEIGHT = 22;
const GAUGE_GAP = 3;
const LEVEL_COLOUR = "#9a6fd0";
const RATE_COLOUR = "#d98a2b";

/** @param {Gauge} gauge @param {number} value */
function gaugeText(gauge, value) {
  return `${sizeText(value)}${gauge.isRate ? "/s" : ""}`;
}

/** What a gauge reads in one bucket. @param {Gauge} gauge @param {number} bucket */
export function describeGauge(gauge, bucket) {
  const point = gauge.points[bucket];
  if (!point) return gauge.name;
  const [least, mean, most] = point.slice(0, 3).map((value) => gaugeText(gauge, value ?? 0));
  const [, , , count, rank] = point;
  if (count < 2) return `${gauge.name} ${mean}${rank === null ? "" : ` in rank ${rank}`}`;
  const spread = `least ${least}, mean ${mean}, most ${most}`;
  return rank === null
    ? `${gauge.name} of ${count} runs: ${spread}`
    : `${gauge.name} of ${count} ranks: ${spread} in rank ${rank}`;
}

/**
 * One run is a filled curve. Several are a band from the least to the most, with their mean in it.
 * @param {CanvasRenderingContext2D} pen @param {Gauge} gauge
 * @param {{left: number, top: number, bucketWidth: number}} place
 * @param {number[]} range of buckets that the label speaks of; empty for all
 */
export function paintGauge(pen, gauge, { left, top, bucketWidth }, range) {
  const highestIn = (/** @type {Gauge["points"]} */ points) =>
    points.reduce((highest, point) => Math.max(highest, point?.[2] ?? 0), 0);
  const bottom = top + GAUGE_HEIGHT - GAUGE_GAP;
  const scale = (GAUGE_HEIGHT - GAUGE_GAP - 1) / highestIn(gauge.points);
  const hasSpread = gauge.points.some((point) => point && point[3] > 1);
  const [band, line] = [new Path2D(), new Path2D()];
  gauge.points.forEach((point, bucket) => {
    if (!point) return;
    const [least, mean, most] = point;
    const x = left + bucket * bucketWidth;
    band.rect(x, bottom - most * scale, bucketWidth, (most - (hasSpread ? least : 0)) * scale);
    if (!gauge.points[bucket - 1]) line.moveTo(x, bottom - mean * scale);
    line.lineTo(x, bottom - mean * scale);
    line.lineTo(x + bucketWidth, bottom - mean * scale);
  });
  pen.fillStyle = themeColour("panel");
  pen.fillRect(left, top, gauge.points.length * bucketWidth, bottom - top);
  pen.strokeStyle = gauge.isRate ? RATE_COLOUR : LEVEL_COLOUR;
  pen.fillStyle = `${pen.strokeStyle}55`;
  pen.fill(band);
  pen.stroke(line);

  const highest = gaugeText(gauge, highestIn(gauge.points.slice(...range)));
  pen.fillStyle = themeColour("ink");
  pen.fillText(`${gauge.name}, up to ${highest}${hasSpread ? " each" : ""}`, 0, top + 10, left - 6);
}
