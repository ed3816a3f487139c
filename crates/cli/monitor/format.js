// Figures and times, for people. What is not known is a dash, never a zero.

export const UNKNOWN = "–";

const COMPACT = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

/** By how much this browser's clock is ahead of the server's, in seconds. */
let skew = 0;

/** @param {import("./api.js").About} about */
export function setClock({ time, age_seconds }) {
  skew = Date.now() / 1000 - (unixTime(time) + age_seconds);
}

/** @returns {number} The server's Unix time. */
export function now() {
  return Date.now() / 1000 - skew;
}

/**
 * @param {string} time In RFC 3339.
 * @returns {number}
 */
export function unixTime(time) {
  return Date.parse(time) / 1000;
}

/**
 * @param {number | null} seconds
 * @returns {string} In its two largest units.
 */
export function duration(seconds) {
  if (seconds === null) return UNKNOWN;
  if (seconds > 0 && seconds < 1) return `${Math.ceil(seconds * 1000)} ms`;
  if (seconds < 60) return `${Number(seconds.toFixed(seconds < 10 ? 1 : 0))} s`;
  const pair = (/** @type {number} */ count, /** @type {number} */ per, large = "", small = "") =>
    `${Math.floor(count / per)} ${large}${count % per ? ` ${count % per} ${small}` : ""}`;
  if (seconds < 3600) return pair(Math.round(seconds), 60, "min", "s");
  if (seconds < 86400) return pair(Math.round(seconds / 60), 60, "h", "min");
  return pair(Math.round(seconds / 3600), 24, "d", "h");
}

/**
 * @param {number} time A Unix time.
 * @returns {string}
 */
export function ago(time) {
  const age = Math.round(now() - time);
  return age < 3 ? "just now" : `${duration(age < 60 ? age : age - (age % 60))} ago`;
}

/**
 * @param {number | null} size
 * @returns {string}
 */
export function bytes(size) {
  if (size === null) return UNKNOWN;
  const power = Math.min(4, Math.floor(Math.log2(Math.max(size, 1)) / 10));
  return `${Number((size / 1024 ** power).toFixed(1))} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

/**
 * @param {number | null} rowsPerSecond
 * @returns {string}
 */
export function rate(rowsPerSecond) {
  if (rowsPerSecond === null) return UNKNOWN;
  return `${COMPACT.format(Number(rowsPerSecond.toFixed(1)))} rows/s`;
}

/**
 * @param {number} number
 * @param {string} noun
 * @returns {string}
 */
export function counted(number, noun) {
  return `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
}

/**
 * @param {number} time A Unix time.
 * @returns {string} In the reader's time zone.
 */
export function timeOfDay(time) {
  return new Date(time * 1000).toLocaleTimeString([], { hourCycle: "h23" });
}

/**
 * @param {string} text
 * @returns {string}
 */
export function sentence(text) {
  return text.charAt(0).toUpperCase() + text.slice(1);
}
