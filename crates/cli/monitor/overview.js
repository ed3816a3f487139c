// The whole deployment as a diagram, worst first.

import { logPath, subscriptionPath } from "./api.js";
import { h } from "./dom.js";
import { UNKNOWN, bytes, counted, duration, rate } from "./format.js";
import { applyHealth, badge, captureHealth, catchUp, rank, retentionLeft } from "./health.js";
import { applyProblems, captureProblems } from "./problem.js";

/** @import { About, Overview, Publication, Subscription } from "./api.js" */
/** @import { Health } from "./health.js" */
/** @typedef {{subscription: Subscription, health: Health}} Branch */
/** @typedef {{publication: Publication, branches: Branch[], worst: number}} Flow */

/** The rest are a click away, and would push the diagram out of sight. */
const MOST_PANELS = 3;

/**
 * @param {Overview} overview
 * @returns {Element[]}
 */
export function overviewView({ about, publications, subscriptions }) {
  const flows = publications.map((it) => flowOf(it, subscriptions)).sort((a, b) => a.worst - b.worst);
  const panels = [
    ...flows.flatMap((flow) => captureProblems(flow.publication)),
    ...flows.flatMap((flow) => flow.branches).flatMap((branch) => applyProblems(about, branch.subscription)),
  ].sort((a, b) => Number(b.classList.contains("bad")) - Number(a.classList.contains("bad")));
  return [
    h(
      "div.heading",
      {},
      h("h1", {}, headline(flows)),
      h(
        "p.note",
        {},
        `${counted(publications.length, "publication")}, ${counted(subscriptions.length, "subscription")}`,
      ),
    ),
    h("div.stack", {}, panels.slice(0, MOST_PANELS)),
    ...flows.map((flow) => diagram(about, flow)),
  ];
}

/**
 * @param {Publication} publication
 * @param {Subscription[]} all
 * @returns {Flow}
 */
function flowOf(publication, all) {
  const branches = all
    .filter((subscription) => subscription.publication === publication.name)
    .map((subscription) => ({ subscription, health: applyHealth(subscription, publication) }));
  // Those that are level keep their order, so that the list does not shuffle as it is read.
  const lag = (/** @type {Branch} */ it) => (it.health.tone === "good" ? 0 : (it.subscription.lag_seconds ?? 0));
  branches.sort((a, b) => rank(a.health) - rank(b.health) || lag(b) - lag(a));
  return {
    publication,
    branches,
    worst: Math.min(rank(captureHealth(publication)), ...branches.map((it) => rank(it.health))),
  };
}

/**
 * @param {Flow[]} flows
 * @returns {string}
 */
function headline(flows) {
  const all = flows.flatMap((flow) => [captureHealth(flow.publication), ...flow.branches.map((it) => it.health)]);
  const count = (/** @type {string[]} */ ...tones) => all.filter(({ tone }) => tones.includes(tone)).length;
  const [unwell, busy, paused] = [count("bad", "warn"), count("busy"), count("idle")];
  if (unwell > 0) return `${counted(unwell, "service")} ${unwell === 1 ? "needs" : "need"} attention`;
  if (busy > 0) return `${counted(busy, "subscription")} ${busy === 1 ? "is" : "are"} catching up`;
  if (paused > 0) return `${counted(paused, "subscription")} ${paused === 1 ? "is" : "are"} paused`;
  return "Everything is up to date";
}

/**
 * @param {About} about
 * @param {Flow} flow
 * @returns {Element}
 */
function diagram(about, { publication, branches }) {
  const { name, slot, retention_seconds } = publication;
  const walLeft = slot && slot.wal_left_bytes === null ? "No limit" : bytes(slot?.wal_left_bytes ?? null);
  const publisher = h(
    "div.node",
    {},
    h("span.kind", {}, "Publisher"),
    h("strong", {}, publication.publisher ?? "Not known here"),
    facts(["WAL held", bytes(slot?.wal_held_bytes ?? null)], ["WAL left", walLeft]),
  );
  const log = h(
    "div.node",
    {},
    h("span.kind", {}, "Log"),
    h("strong", { title: publication.log }, publication.log.split("/").at(-1)),
    retention_seconds !== null && facts(["Kept for", duration(retention_seconds)]),
    about.has_token && h("a", { id: `tail-${name}`, href: `#/${logPath(name)}` }, "Live tail"),
  );
  // Between heartbeats, the age of an idle log is no lag that anyone waits for.
  const lag = publication.lag_bytes === null ? UNKNOWN : `${bytes(publication.lag_bytes)} behind`;
  const none = h("p.empty", {}, "No subscription reads this publication yet.");
  return h(
    "section.card",
    { "aria-label": `Publication ${name}` },
    h("h2", {}, h("span.kind", {}, "Publication"), " ", name),
    h(
      "div.flow",
      {},
      h("div.trunk", {}, publisher, hop(captureHealth(publication), lag, publication.rows_per_second), log),
      branches.length > 0 ? h("ul.branches", {}, branches.map(branch)) : none,
    ),
  );
}

/**
 * @param {Branch} branch
 * @returns {Element}
 */
function branch({ subscription, health }) {
  const { name, lag_seconds, table_counts } = subscription;
  const tables = Object.values(table_counts).reduce((sum, count) => sum + count, 0) - (table_counts["unmapped"] ?? 0);
  const node = h(
    `a.node.${health.tone}`,
    { id: `open-${name}`, href: `#/${subscriptionPath(name)}` },
    h("span.title", {}, h("strong", {}, name), h("span.note", {}, subscription.subscriber)),
    facts(
      ["Tables live", tables > 0 ? `${table_counts["live"] ?? 0} of ${tables}` : UNKNOWN],
      ["Catch-up", catchUp(subscription)],
      ["Retention", retentionLeft(subscription)],
    ),
  );
  const lag = lag_seconds === null ? UNKNOWN : `${duration(lag_seconds)} behind`;
  return h("li", {}, hop(health, lag, subscription.rows_per_second), node);
}

/**
 * @param {Health} health
 * @param {string} lag
 * @param {number | null} rowsPerSecond
 * @returns {Element}
 */
function hop(health, lag, rowsPerSecond) {
  const wire = h((rowsPerSecond ?? 0) > 0 ? "span.wire.moving" : "span.wire", {});
  const figures = h("span.figures", {}, h("span", {}, lag), h("span", {}, rate(rowsPerSecond)));
  return h(`div.hop.${health.tone}`, {}, badge(health), wire, figures);
}

/**
 * @param {...[string, string]} pairs
 * @returns {Element}
 */
function facts(...pairs) {
  return h(
    "dl.facts",
    {},
    pairs.map(([label, value]) => h("div", {}, h("dt", {}, label), h("dd", {}, value))),
  );
}
