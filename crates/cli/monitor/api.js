// Calls to the API. The token stays in this tab, and is sent only in a header.

/**
 * @typedef {{resume: {skip: string | null, record?: number}} | {resync: {tables: string[], take_over: boolean}}
 *   | {tail: {publication: string, lsn: string}} | {advice: string} | string} Action
 * @typedef {{purpose: string, text: string, action: Action}} Remedy
 * @typedef {{code: string, cause: string, table: string | null, lsn: string | null, record: number | null,
 *   remedies: Remedy[]}} Problem
 * @typedef {"running" | "retrying" | "stopped" | "paused" | "not-running" | "not-started" | "unknown"} State
 * @typedef {{name: string, version: string, has_token: boolean, time: string, age_seconds: number,
 *   reload_error: string | null}} About
 * @typedef {{name: string, publisher: string | null, log: string, state: State, lag_bytes: number | null,
 *   lag_seconds: number | null, rows_per_second: number | null, retention_seconds: number | null,
 *   slot: {lost: boolean, wal_held_bytes: number, wal_left_bytes: number | null} | null,
 *   problem: Problem | null, waiting: string | null, unknown: string[]}} Publication
 * @typedef {{rows: number, expected_rows: number | null, rows_per_second: number | null,
 *   seconds_left: number | null}} Copy
 * @typedef {{name: string, state: string, copy: Copy | null, withheld: string[], doubt: string | null,
 *   problem: Problem | null}} Table
 * @typedef {{time: string, equal: boolean, tables: number, rows: number, differences: number, differing: string[],
 *   left_out: number, failure: string | null}} Verification
 * @typedef {{name: string, publication: string, subscriber: string, state: State, lsn: string | null,
 *   lag_seconds: number | null, lag_records: number | null, rows_per_second: number | null,
 *   catch_up_seconds: number | null,
 *   retention_left_seconds: number | null, retention_left_bytes: number | null, paused_at: string | null,
 *   verifying: boolean, skipped_changes: number | null, last_verification: Verification | null,
 *   schema_changes: {time: string, object: string, change: string}[], not_copied: {object: string, reason: string}[],
 *   table_counts: Record<string, number>, tables_in_doubt: number, table_problem: Problem | null, has_login: boolean,
 *   problem: Problem | null, waiting: string | null, unknown: string[]}} Subscription
 * @typedef {[time: number, lag: number | null, rowsPerSecond: number]} Point
 * @typedef {{history: Point[], tables: Record<string, [rowsPerSecond: number, lastChange: number]>}} Activity
 * @typedef {{about: About, publications: Publication[], subscriptions: Subscription[]}} Overview
 * @typedef {{about: About, publication: Publication | null, subscription: Subscription & {tables: Table[]},
 *   activity: Activity | null}} Detail
 */

const TOKEN = "walrace.token";
/** A little longer than the server allows a call. */
const TIMEOUT_MS = 55_000;

export class Refusal extends Error {
  /**
   * @param {number} status 0 if the server did not answer.
   * @param {string} message
   */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/** @returns {boolean} */
export function hasToken() {
  return sessionStorage.getItem(TOKEN) !== null;
}

/** @param {string | null} token */
export function setToken(token) {
  if (token === null) sessionStorage.removeItem(TOKEN);
  else sessionStorage.setItem(TOKEN, token);
}

/**
 * @template T
 * @param {string} path
 * @param {object} [body] With one, it is a POST.
 * @returns {Promise<T>}
 */
export async function call(path, body) {
  const token = sessionStorage.getItem(TOKEN);
  let response, answer;
  try {
    response = await fetch(`api/${path}`, {
      method: body ? "POST" : "GET",
      headers: token === null ? {} : { Authorization: `Bearer ${token}` },
      body: body ? JSON.stringify(body) : null,
      signal: AbortSignal.timeout(TIMEOUT_MS),
    });
    answer = await response.json();
  } catch {
    throw new Refusal(0, "Walrace does not answer.");
  }
  if (!response.ok) throw new Refusal(response.status, String(answer.error));
  return answer;
}

/**
 * @param {unknown} error
 * @returns {Refusal}
 */
export function asRefusal(error) {
  return error instanceof Refusal ? error : new Refusal(500, String(error));
}

/**
 * @param {string} name
 * @returns {string} The same in the API and in the page's own address.
 */
export function subscriptionPath(name) {
  return `subscriptions/${encodeURIComponent(name)}`;
}

/**
 * @param {string} name
 * @returns {string}
 */
export function logPath(name) {
  return `publications/${encodeURIComponent(name)}/log`;
}
