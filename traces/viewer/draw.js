// Paints a timeline. The work grows with the pixels on show, and not with the slices.

import {blank, theme} from "./dom.js";
import {STUCK, covered, within} from "./model.js";
import {drawOverlays} from "./overlays.js";
import {AXIS} from "./timeline.js";
import {GUTTER, MARGIN, ticks} from "./view.js";
import {nameOf, rounded} from "./words.js";

/**
 * What one painting of a timeline works with. `x` gives the position of a time, in CSS pixels.
 * @typedef {object} Frame
 * @property {import("./timeline.js").Timeline} timeline
 * @property {CanvasRenderingContext2D} pen
 * @property {ReturnType<typeof theme>} colours
 * @property {number} width
 * @property {(time: number) => number} x
 */

/**
 * A slice's rectangle in CSS pixels, cut off just outside the part of the canvas that shows time.
 * @param {Frame} frame
 * @param {number} slice
 */
export function boxOf({timeline, x, width}, slice) {
  const all = timeline.picture.slices;
  const lane = timeline.laneOf(slice);
  const height = all.half[slice] === 0 ? lane.height : lane.height / 2;
  const left = Math.max(x(all.start[slice]), GUTTER - 4);
  return {left, right: Math.min(x(all.end[slice]), width + 4), top: lane.top + (all.half[slice] === 2 ? height : 0), height};
}

/**
 * The text, cut short with an ellipsis if it is wider than `room` pixels.
 * @param {CanvasRenderingContext2D} pen
 * @param {string} text
 * @param {number} room
 */
function shortened(pen, text, room) {
  const wide = pen.measureText(text).width;
  return wide <= room ? text : `${text.slice(0, Math.max(Math.floor((text.length * room) / wide) - 2, 0))}…`;
}

/**
 * @param {Frame} frame
 * @param {number} slice
 */
function drawSlice(frame, slice) {
  const {pen, timeline} = frame;
  const all = timeline.picture.slices;
  const {left, right, top, height} = boxOf(frame, slice);
  const room = right - left;
  const paint = timeline.picture.paints[all.kind[slice]][all.chunk[slice]];
  pen.fillStyle = paint.fill;
  pen.fillRect(left, top, room > 4 ? room - 1 : Math.max(room, 1), height);
  if (all.kind[slice] === STUCK) {
    pen.strokeStyle = frame.colours.fault;
    pen.setLineDash([4, 3]);
    pen.strokeRect(left + 0.5, top + 0.5, Math.max(room - 2, 1), height - 1);
    pen.setLineDash([]);
  }
  const isPass = all.label[slice] < 0;
  const text = isPass ? String(all.mb[slice]) : nameOf(timeline.picture, slice);
  if (height < 10 || room < (isPass ? 7 * text.length + 1 : 34)) return;
  pen.fillStyle = paint.ink;
  pen.fillText(isPass ? text : shortened(pen, text, room - 6), (left + right - 1) / 2, top + height / 2 + 0.5);
}

/** The columns on either side that count towards a column's share. */
const BLUR = 5;

/**
 * The share of each column's time that a series takes. It is a weighted mean over the nearby columns, because a column holds
 * only a pass or two, and its own share would swing with where its edges happen to fall.
 * @param {import("./model.js").Picture} picture
 * @param {import("./model.js").Series} series
 * @param {number[]} edges The times between the columns, with BLUR further columns at either end.
 */
function sharesOf(picture, series, edges) {
  const times = edges.map((time) => Math.min(Math.max(time, 0), picture.extent));
  const areas = times.map((time) => covered(picture.slices, series, time));
  return Array.from({length: edges.length - 2 * BLUR - 1}, (_, column) => {
    let area = 0;
    let length = 0;
    for (let reach = 0; reach <= BLUR; reach++) {
      const [first, last] = [column + BLUR - reach, column + BLUR + reach + 1];
      area += areas[last] - areas[first];
      length += times[last] - times[first];
    }
    return times[column + BLUR + 1] > times[column + BLUR] ? area / length : 0;
  });
}

/**
 * Draws a lane whose slices are thinner than a pixel or two: each column shows the share of its time that each kind takes.
 * @param {Frame} frame
 * @param {import("./timeline.js").Lane} lane
 */
function drawShares({pen, timeline, width}, lane) {
  const step = 3;
  const {view, picture} = timeline;
  const columns = Math.ceil((width - GUTTER - MARGIN) / step);
  const period = view.time(GUTTER + step, width) - view.from;
  // Columns keep to the time axis, so that they do not shimmer as it is dragged.
  const origin = Math.floor(view.from / period) * period;
  const left = view.x(origin, width);
  const edges = Array.from({length: columns + 2 * BLUR + 2}, (_, i) => origin + (i - BLUR) * period);
  const filled = new Float64Array(columns + 1);
  for (const series of timeline.tracks[lane.row][lane.track]) {
    const shades = picture.paints[series.kind];
    pen.fillStyle = shades[Math.floor((shades.length - 1) / 3)].fill;
    const floor = filled.slice();
    const shares = sharesOf(picture, series, edges);
    pen.beginPath();
    for (let i = 0; i <= columns; i++) {
      filled[i] = Math.min(filled[i] + shares[i], 1);
      pen.lineTo(left + (i + 0.5) * step, lane.top + lane.height * filled[i]);
    }
    for (let i = columns; i >= 0; i--) pen.lineTo(left + (i + 0.5) * step, lane.top + lane.height * floor[i]);
    pen.fill();
  }
}

/**
 * @param {Frame} frame
 * @param {import("./timeline.js").Lane} lane
 */
function drawLane(frame, lane) {
  const {view, tracks} = frame.timeline;
  const all = tracks[lane.row][lane.track];
  const ranges = all.map((series) => within(series, view.from, view.to));
  if (ranges.reduce((sum, [first, last]) => sum + last - first, 0) > frame.width / 2) return drawShares(frame, lane);
  return all.forEach((series, i) => series.slices.slice(...ranges[i]).forEach((slice) => drawSlice(frame, slice)));
}

/**
 * Draws the slices that stand out, over the faded rest.
 * @param {Frame} frame
 * @param {number[]} slices In the order of their starts.
 * @param {Set<import("./timeline.js").Lane>} lanes The lanes that are on show.
 */
function drawPicked(frame, slices, lanes) {
  const {timeline, x} = frame;
  const all = timeline.picture.slices;
  const reached = new Map();
  for (const slice of slices) {
    const lane = timeline.laneOf(slice);
    const right = x(all.end[slice]);
    if (!lanes.has(lane) || lane.track !== all.track[slice] || right < GUTTER || x(all.start[slice]) > frame.width) continue;
    if (all.half[slice] === 0 && right < reached.get(lane) + 1) continue;
    reached.set(lane, right);
    drawSlice(frame, slice);
  }
}

/**
 * @param {Frame} frame
 * @param {import("./timeline.js").Lane} lane
 */
function drawName({pen, timeline, colours}, lane) {
  const row = timeline.picture.rows[lane.row];
  const middle = lane.top + lane.height / 2;
  const left = lane.track === 0 ? 14 : 20;
  pen.fillStyle = lane.track === 0 ? colours.text : colours.muted;
  pen.fillText(shortened(pen, lane.track === 0 ? row.name : row.tracks[lane.track], GUTTER - left - 2), left, middle);
  if (lane.track > 0 || row.tracks.length === 1) return;
  pen.fillStyle = colours.muted;
  pen.fill(new Path2D(timeline.unfolded[lane.row] ? `M1 ${middle - 2}h8l-4 5z` : `M3 ${middle - 4}v8l5 -4z`));
}

/** @param {Frame} frame */
function drawAxis({pen, timeline, colours, width, x}) {
  const {view} = timeline;
  pen.fillStyle = colours.card;
  pen.fillRect(0, 0, width, AXIS - 2);
  pen.fillStyle = colours.muted;
  pen.fillText(view.page.unit || "time", 14, 9);
  for (const time of ticks(view.from, view.to, Math.max((width - GUTTER) / 90, 2))) {
    if (timeline.picture.hangs && time > timeline.picture.end) break;
    const text = rounded(time, 10);
    const half = pen.measureText(text).width / 2;
    pen.fillText(text, Math.min(x(time) - half, width - 2 * half), 9);
    pen.fillRect(x(time) - 0.5, AXIS - 6, 1, 4);
  }
}

/** @param {import("./timeline.js").Timeline} timeline */
export function drawTimeline(timeline) {
  const {view, scroller, picture} = timeline;
  const height = Math.min(timeline.height, Math.floor(window.innerHeight * 0.66) - 1);
  timeline.spacer.style.height = `${timeline.height - height}px`;
  const width = timeline.width;
  const pen = blank(timeline.canvas, width, height);
  /** @type {Frame} */
  const frame = {timeline, pen, colours: theme(), width, x: (time) => view.x(time, width)};
  const top = scroller.scrollTop;
  const lanes = timeline.lanes.filter((lane) => lane.top + lane.height > top && lane.top < top + height);

  pen.save();
  pen.translate(0, -top);
  lanes.forEach((lane) => drawName(frame, lane));
  pen.beginPath();
  pen.rect(GUTTER, top, width - GUTTER - MARGIN + 1, height);
  pen.clip();
  pen.fillStyle = frame.colours.lane;
  for (const lane of lanes) pen.fillRect(GUTTER, lane.top, Math.min(frame.x(picture.end), width) - GUTTER, lane.height);

  const picked = timeline.pick();
  pen.textAlign = "center";
  pen.globalAlpha = picked.slices.length > 0 ? 0.25 : 1;
  lanes.forEach((lane) => drawLane(frame, lane));
  pen.globalAlpha = 1;
  drawPicked(frame, picked.slices, new Set(lanes));
  drawOverlays(frame, picked.path, (slice) => boxOf(frame, slice));
  pen.restore();
  drawAxis(frame);
}
