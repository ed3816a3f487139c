// What is wrong: its cause, its table, and its remedies.

import { button, resume, resync, whyReadOnly } from "./actions.js";
import { logPath } from "./api.js";
import { h } from "./dom.js";
import { sentence } from "./format.js";
import { isCopying } from "./health.js";

/** @import { About, Problem, Publication, Remedy, Subscription } from "./api.js" */

/**
 * @param {Publication} publication
 * @returns {Element[]}
 */
export function captureProblems(publication) {
  const { name, problem } = publication;
  return [
    ...(problem ? [problemPanel(`Capture of ${name} is ${publication.state}`, problem, () => null)] : []),
    ...notes(`Capture of ${name}`, publication),
  ];
}

/**
 * @param {About} about
 * @param {Subscription} subscription
 * @returns {Element[]}
 */
export function applyProblems(about, subscription) {
  const { name, state, problem, table_problem } = subscription;
  const shown = problem ?? table_problem;
  if (!shown) return notes(name, subscription, isCopying(subscription));
  const title = problem
    ? `${name} ${state === "retrying" ? "is retrying" : "has stopped"}`
    : `A table of ${name} has failed`;
  const control = (/** @type {Remedy} */ remedy, /** @type {number} */ at) =>
    whyReadOnly(about, subscription) ? null : remedyControl(`remedy-${name}-${at}`, subscription, shown, remedy);
  return [problemPanel(title, shown, control), ...notes(name, subscription, isCopying(subscription))];
}

/**
 * @param {string} title
 * @param {Problem} problem
 * @param {(remedy: Remedy, at: number) => Element | null} control
 * @returns {Element}
 */
function problemPanel(title, { cause, table, lsn, record, remedies }, control) {
  const fact = (/** @type {string} */ label, /** @type {string | number | null} */ value) =>
    value !== null && h("div", {}, h("dt", {}, label), h("dd", {}, h("code", {}, String(value))));
  const remedy = (/** @type {Remedy} */ it, /** @type {number} */ at) =>
    h(
      "li",
      {},
      h("span.purpose", {}, sentence(it.purpose)),
      h(typeof it.action === "object" && "advice" in it.action ? "span.advice" : "code", {}, it.text),
      control(it, at),
    );
  return h(
    "section.panel.bad",
    { "aria-label": title },
    h("h2", {}, title),
    h("p.cause", {}, cause.replace(/^subscription "[^"]*" stopped: /, "")),
    (table ?? lsn) && h("dl.inline", {}, fact("Table", table), fact("Transaction", lsn), fact("Record", record)),
    remedies.length > 0 && h("ul.remedies", {}, remedies.map(remedy)),
  );
}

/**
 * @param {string} id
 * @param {Subscription} subscription
 * @param {Problem} problem
 * @param {Remedy} remedy
 * @returns {Element | null} None for what only the command line or a person can do.
 */
function remedyControl(id, subscription, problem, { action }) {
  if (typeof action === "string") return null;
  if ("resume" in action) {
    const { skip, record } = action.resume;
    const label = skip === null ? "Resume" : record === undefined ? "Skip transaction…" : "Skip row…";
    return button(id, label, () => resume(subscription, action.resume), skip === null ? "primary" : "plain");
  }
  if ("resync" in action && !action.resync.take_over) {
    return button(id, "Copy again…", () => resync(subscription, action.resync.tables));
  }
  if ("tail" in action) {
    const query = new URLSearchParams({ lsn: action.tail.lsn });
    if (problem.record !== null) query.set("record", String(problem.record));
    return h("a.plain", { id, href: `#/${logPath(action.tail.publication)}?${query}` }, "Show");
  }
  return null;
}

/**
 * @param {string} subject
 * @param {{waiting: string | null, unknown: string[]}} status
 * @param {boolean} [isExpected] It waits as any copy does.
 * @returns {Element[]}
 */
function notes(subject, { waiting, unknown }, isExpected = false) {
  const panel = (/** @type {string} */ title, /** @type {string} */ text, tone = "warn") =>
    h(`section.panel.${tone}`, { "aria-label": title }, h("h2", {}, title), h("p.cause", {}, sentence(text)));
  return [
    ...(waiting
      ? [panel(`${subject} is ${isExpected ? "being copied" : "held up"}`, waiting, isExpected ? "busy" : "warn")]
      : []),
    ...(unknown.length > 0 ? [panel(`${subject} cannot be seen in full`, unknown.join("\n"))] : []),
  ];
}
