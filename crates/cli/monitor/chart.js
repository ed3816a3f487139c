// One figure over the last hour.

import { redraw } from "./actions.js";
import { h } from "./dom.js";
import { UNKNOWN, duration, now, timeOfDay } from "./format.js";

/** @typedef {[time: number, value: number]} Reading */

const [WIDTH, HEIGHT] = [1000, 100];
/** In seconds. It shows the shortest that holds all the readings. */
const SPANS = [300, 900, 3600];
/** Readings that are further apart are not joined. */
const GAP_SECONDS = 20;

/** @type {number | null} Where the pointer is, from 0 to 1. All charts show that moment. */
let pointer = null;

/**
 * @param {string} title
 * @param {Reading[]} readings Oldest first.
 * @param {(value: number) => string} format
 * @returns {Element}
 */
export function chart(title, readings, format) {
  const end = now();
  const span = SPANS.find((it) => end - (readings[0]?.[0] ?? end) <= it) ?? 3600;
  const shown = readings.filter(([time]) => time >= end - span);
  const peak = Math.max(0, ...shown.map(([, value]) => value));
  const top = roundUp(peak);
  const x = (/** @type {number} */ time) => (WIDTH * (1 - (end - time) / span)).toFixed(1);
  const y = (/** @type {number} */ value) => (HEIGHT * (1 - value / top)).toFixed(1);
  const line = (/** @type {Reading[]} */ run) =>
    `M${run.map(([time, value]) => `${x(time)} ${y(value)}`).join("L")}h0.1`;
  const area = (/** @type {Reading[]} */ run) => `${line(run)}V${HEIGHT}H${x(run[0]?.[0] ?? end)}Z`;
  const pointed = pointer === null ? undefined : nearest(shown, end - span * (1 - pointer));
  const plot = h(
    "svg",
    {
      viewBox: `0 0 ${WIDTH} ${HEIGHT}`,
      preserveAspectRatio: "none",
      role: "img",
      "aria-label": `${title} over the last ${duration(span)}, at most ${format(peak)}`,
      onpointermove: point,
      onpointerleave: point,
    },
    [0, HEIGHT / 2, HEIGHT].map((at) => h("line.grid", { x1: 0, x2: WIDTH, y1: at, y2: at })),
    h("path.area", { d: runs(shown).map(area).join("") }),
    h("path.line", { d: runs(shown).map(line).join("") }),
    pointed && h("line.cursor", { x1: x(pointed[0]), x2: x(pointed[0]), y1: 0, y2: HEIGHT }),
  );
  const labels = (/** @type {string} */ axis, /** @type {string[]} */ texts) =>
    h(
      `div.${axis}`,
      { "aria-hidden": "true" },
      texts.map((text) => h("span", {}, text)),
    );
  const caption = pointed
    ? `${format(pointed[1])} at ${timeOfDay(pointed[0])}`
    : `Peak ${shown.length > 0 ? format(peak) : UNKNOWN}`;
  return h(
    "section.card",
    {},
    h("div.heading", {}, h("h2", {}, title), h("span.note", {}, caption)),
    shown.length === 0
      ? h("p.empty", {}, "No readings yet. A running apply takes one every 5 seconds.")
      : h(
          "div.chart",
          {},
          labels("y", [top, top / 2, 0].map(format)),
          plot,
          labels("x", [`${duration(span)} ago`, "now"]),
        ),
  );
}

/** @param {Event} event */
function point(event) {
  const box = event.currentTarget instanceof Element ? event.currentTarget.getBoundingClientRect() : null;
  const isInside = box && event instanceof PointerEvent && event.type === "pointermove";
  pointer = isInside ? (event.clientX - box.left) / box.width : null;
  redraw();
}

/**
 * @param {Reading[]} readings
 * @param {number} time
 * @returns {Reading | undefined}
 */
function nearest(readings, time) {
  const near = readings.filter((it) => Math.abs(it[0] - time) < GAP_SECONDS);
  return near.sort((a, b) => Math.abs(a[0] - time) - Math.abs(b[0] - time))[0];
}

/**
 * @param {Reading[]} readings
 * @returns {Reading[][]}
 */
function runs(readings) {
  const starts = [...readings.keys()].filter(
    (at) => (readings[at]?.[0] ?? 0) - (readings[at - 1]?.[0] ?? 0) > GAP_SECONDS,
  );
  return starts.map((start, at) => readings.slice(start, starts[at + 1]));
}

/**
 * @param {number} value
 * @returns {number} A figure for the top of an axis.
 */
function roundUp(value) {
  const power = 10 ** Math.floor(Math.log10(Math.max(value, 1)));
  return power * ([1, 2, 4, 6, 8].find((step) => step * power >= value) ?? 10);
}
