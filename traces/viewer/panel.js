// One picture's card: its findings, its timeline, its memory and its idle time.

import {button, element, swatch} from "./dom.js";
import {drawTimeline} from "./draw.js";
import {listen} from "./input.js";
import {MemoryChart} from "./memory.js";
import {Timeline} from "./timeline.js";
import {timeText} from "./words.js";

const IDLE_CAUSES = [
  ["warm-up", "#56b4e9"],
  ["waiting for a peer", "#d55e00"],
  ["exposed communication", "#a39bc4"],
  ["cool-down", "#6b7480"],
];

/**
 * @param {import("./model.js").Mark} mark
 * @param {Timeline} timeline
 */
function findingOf(mark, timeline) {
  const headline = element("p", "", element("b", "", `${mark.severity}[${mark.rule}]`), element("span", "", mark.message));
  const at = mark.arrows.length > 0 ? mark.arrows[0][1] : mark.at;
  if (at) {
    headline.append(button("Show", () => {
      const {slices, rows} = timeline.picture;
      const length = timeline.view.extent / Math.max(slices.start.length / rows.length / 200, 1);
      timeline.view.show(at.time - length / 2, length);
      timeline.reveal(at);
      timeline.canvas.focus();
    }));
  }
  const block = element("div", `finding ${mark.severity}`, headline);
  if (mark.details.length > 0) block.append(element("pre", "", mark.details.join("\n")));
  if (mark.hint) block.append(element("p", "muted", `Hint: ${mark.hint}`));
  return block;
}

/** @param {import("./model.js").Picture} picture */
function idleTable(picture) {
  const percent = (/** @type {number} */ time) => `${((100 * time) / picture.end).toFixed(1)}%`;
  const total = (/** @type {import("./model.js").Row} */ row) => row.idle.reduce((a, b) => a + b);
  const most = picture.rows.reduce((sofar, row) => Math.max(sofar, total(row)), 0) || 1;
  const causes = IDLE_CAUSES.map(([name, colour]) => element("th", "", swatch(colour), name));
  const table = element("table", "", element("tr", "", element("th"), element("th"), ...causes, element("th", "", "all")));
  for (const row of picture.rows) {
    const parts = IDLE_CAUSES.map(([name, colour]) => Object.assign(swatch(colour), {title: name}));
    parts.forEach((part, cause) => (part.style.width = `${(100 * row.idle[cause]) / most}%`));
    const cells = [...row.idle, total(row)].map((time) => element("td", "", percent(time)));
    table.append(element("tr", "", element("th", "", row.name), element("td", "bar", element("div", "", ...parts)), ...cells));
  }
  const heading = element("div", "heading", element("h3", "", "Idle time"), element("span", "muted", "as a share of the step"));
  return element("div", "", heading, element("div", "idle", table));
}

/**
 * @param {import("./model.js").Picture} picture
 * @param {import("./view.js").View} view
 */
export function panelOf(picture, view) {
  const timeline = new Timeline(picture, view);
  const drawn = picture.rows.length > 0;
  const length = `${picture.hangs ? "hangs at" : "takes"} ${timeText(view.page, picture.end)}`;
  const figures = drawn ? [length, picture.caption].filter(Boolean).join(", ") : "There is no timeline to draw.";
  const heading = element("h2", "", element("span", "muted", figures));
  if (picture.title) heading.prepend(element("span", "", picture.title));
  const root = element("section", "panel", heading, ...picture.marks.map((mark) => findingOf(mark, timeline)));
  if (!drawn) return {root, timeline};

  const memory = new MemoryChart(timeline);
  const more = element("details", "", element("summary", "", "Memory and idle time"));
  if (memory.peak > 0) more.append(memory.root);
  if (!picture.hangs && picture.end > 0) more.append(idleTable(picture));
  more.hidden = more.children.length === 1;
  more.open = view.page.pictures.length === 1;
  more.addEventListener("toggle", () => view.changed());
  root.append(timeline.scroller, more);
  listen(timeline);
  view.painters.push(() => {
    drawTimeline(timeline);
    if (more.open && memory.peak > 0) memory.draw();
  });
  return {root, timeline};
}
