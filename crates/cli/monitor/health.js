// How a hop is doing, in a word, and how urgent that is.

import { h } from "./dom.js";
import { UNKNOWN, bytes, duration } from "./format.js";

/** @import { Publication, State, Subscription } from "./api.js" */
/** @typedef {{tone: "bad" | "warn" | "busy" | "idle" | "good", label: string}} Health */

const TONES = ["bad", "warn", "busy", "idle", "good"];
const BEHIND_SECONDS = 5;
/** An idle capture writes to the log only every ten seconds. */
const CAPTURE_BEHIND_SECONDS = 15;
const LITTLE_RETENTION_SECONDS = 3600;
const LITTLE_ROOM_BYTES = 64 << 20;

/** @type {Partial<Record<State, Health>>} */
const STATES = {
  stopped: { tone: "bad", label: "Stopped" },
  retrying: { tone: "bad", label: "Retrying" },
  "not-running": { tone: "bad", label: "Not running" },
  "not-started": { tone: "warn", label: "Not started" },
  unknown: { tone: "warn", label: "Unreachable" },
};

/**
 * @param {Publication} publication
 * @returns {Health}
 */
export function captureHealth({ state, slot, lag_seconds, waiting }) {
  if (STATES[state]) return STATES[state];
  if (slot && slot.wal_left_bytes !== null && slot.wal_left_bytes < slot.wal_held_bytes / 4) {
    return { tone: "bad", label: "Little WAL left" };
  }
  if (waiting) return { tone: "warn", label: "Held up" };
  if ((lag_seconds ?? 0) > CAPTURE_BEHIND_SECONDS) return { tone: "warn", label: "Behind" };
  return { tone: "good", label: "Capturing" };
}

/**
 * @param {Subscription} it
 * @param {Publication | null} publication
 * @returns {Health}
 */
export function applyHealth(it, publication) {
  const count = (/** @type {string} */ state) => it.table_counts[state] ?? 0;
  const isBehind = (it.lag_seconds ?? 0) > BEHIND_SECONDS;
  const isShort =
    (it.retention_left_seconds ?? Infinity) < LITTLE_RETENTION_SECONDS ||
    (it.retention_left_bytes ?? Infinity) < LITTLE_ROOM_BYTES;
  /** @type {[unknown, Health["tone"], string][]} */
  const findings = [
    [isBehind && isShort, "bad", it.state === "paused" ? "Paused, little retention left" : "Little retention left"],
    [it.state === "paused", "idle", "Paused"],
    [count("failed"), "bad", "Table failed"],
    [it.last_verification?.differences, "bad", "Differs"],
    [it.tables_in_doubt, "warn", "In doubt"],
    [it.skipped_changes, "warn", "Changes skipped"],
    [it.last_verification?.failure, "warn", "Not verified"],
    [publication && isLate(publication), "warn", "Waiting for capture"],
    [isCopying(it), "busy", "Copying"],
    [it.waiting, "warn", "Held up"],
    [it.lag_seconds === null, "warn", "Lag unknown"],
    [isBehind && it.catch_up_seconds !== null, "busy", "Catching up"],
    [isBehind, "warn", "Behind"],
  ];
  const [, tone, label] = findings.find(([applies]) => applies) ?? [true, "good", "Up to date"];
  return STATES[it.state] ?? { tone, label };
}

/**
 * @param {Subscription} subscription
 * @returns {boolean} Until its first snapshot begins, it has neither tables nor a position.
 */
export function isCopying({ state, lsn, table_counts }) {
  const hasCopies = ["pending", "loading", "catching-up"].some((it) => table_counts[it]);
  return state === "running" && (hasCopies || lsn === null);
}

/**
 * @param {Publication} publication
 * @returns {boolean} Whether a subscription that has all of the log may still lack changes.
 */
function isLate({ state, lag_seconds }) {
  return state !== "running" || (lag_seconds ?? 0) > CAPTURE_BEHIND_SECONDS;
}

/**
 * @param {Health} health
 * @returns {number} Lower is worse.
 */
export function rank({ tone }) {
  return TONES.indexOf(tone);
}

/**
 * @param {Health} health
 * @returns {Element}
 */
export function badge({ tone, label }) {
  return h(`span.badge.${tone}`, {}, label);
}

/**
 * @param {Subscription} subscription
 * @returns {string}
 */
export function catchUp({ state, catch_up_seconds: left, lag_seconds, rows_per_second }) {
  if (left !== null) return left > 0 ? duration(Math.ceil(left)) : "Caught up";
  return state === "running" && rows_per_second !== null && (lag_seconds ?? 0) > BEHIND_SECONDS
    ? "Not gaining"
    : UNKNOWN;
}

/**
 * @param {Subscription} subscription
 * @returns {string}
 */
export function retentionLeft({ retention_left_seconds: seconds, retention_left_bytes: room }) {
  return seconds === null ? bytes(room) : duration(seconds);
}
