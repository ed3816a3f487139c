// One subscription's page.

import { button, pause, resume, resync, verify, whyReadOnly } from "./actions.js";
import { logPath, subscriptionPath } from "./api.js";
import { chart } from "./chart.js";
import { h, table } from "./dom.js";
import { ago, counted, duration, rate, sentence, unixTime } from "./format.js";
import { applyHealth, badge, catchUp, retentionLeft } from "./health.js";
import { applyProblems, captureProblems } from "./problem.js";
import { skippedView } from "./skipped.js";
import { tablesView } from "./tables.js";

/** @import { Detail, Subscription } from "./api.js" */
/** @import { Reading } from "./chart.js" */

const TABS = [
  { path: "", label: "Tables", open: tablesView },
  { path: "schema", label: "Schema changes", open: () => schemaView },
  { path: "skipped", label: "Skipped changes", open: skippedView },
];

/**
 * @param {string} path That of one of the tabs.
 * @returns {(detail: Detail) => Element[]}
 */
export function subscriptionView(path) {
  const tab = TABS.find((it) => it.path === path) ?? TABS[0];
  const content = tab?.open();
  return (detail) => {
    const { about, publication, subscription } = detail;
    const history = detail.activity?.history ?? [];
    const lags = history.flatMap(([time, lag]) => (lag === null ? [] : [/** @type {Reading} */ ([time, lag])]));
    const link = (/** @type {(typeof TABS)[number]} */ it) => {
      const href = `#/${subscriptionPath(subscription.name)}/${it.path}`;
      const count = it.path === "skipped" && subscription.skipped_changes;
      return h(
        "a",
        { id: `tab-${it.path}`, href, "aria-current": it === tab && "page" },
        it.label,
        count ? ` (${count < 1000 ? count : "999+"})` : null,
      );
    };
    const tail = about.has_token && h("a", { href: `#/${logPath(subscription.publication)}` }, "Live tail");
    return [
      heading(detail),
      h("div.stack", {}, applyProblems(about, subscription), publication && captureProblems(publication)),
      tiles(subscription),
      h(
        "div.columns",
        {},
        chart("Lag behind the publisher", lags, duration),
        chart(
          "Throughput",
          history.map(([time, , rows]) => [time, rows]),
          rate,
        ),
      ),
      verification(detail),
      h("section.card", {}, h("nav.tabs", { "aria-label": "Details" }, TABS.map(link), tail), content?.(detail)),
    ];
  };
}

/**
 * @param {Detail} detail
 * @returns {Element}
 */
function heading({ about, publication, subscription }) {
  const { name, paused_at } = subscription;
  const refusal = whyReadOnly(about, subscription);
  const controls = [
    paused_at
      ? button("hold", "Resume", () => resume(subscription), "primary")
      : button("hold", "Pause", () => pause(subscription)),
    button("resync", "Copy all again…", () => resync(subscription, [])),
  ];
  const since = paused_at ? ` · paused ${ago(unixTime(paused_at))}` : "";
  return h(
    "div.heading",
    {},
    h(
      "div",
      {},
      h("a.back", { href: "#/" }, "Overview"),
      h("h1", {}, name, " ", badge(applyHealth(subscription, publication))),
      h("p.note", {}, `${subscription.publication} → ${subscription.subscriber}${since}`),
    ),
    refusal ? h("p.note", {}, refusal) : h("div.buttons", {}, controls),
  );
}

/**
 * @param {Subscription} subscription
 * @returns {Element}
 */
function tiles(subscription) {
  const { lag_seconds, lag_records, rows_per_second, retention_left_bytes } = subscription;
  const tile = (/** @type {string} */ label, /** @type {string} */ value, /** @type {string} */ note) =>
    h("div.card", {}, h("dt", {}, label), h("dd.figure", {}, value), h("dd.note", {}, note));
  return h(
    "dl.tiles",
    {},
    tile("Lag", duration(lag_seconds), lag_records ? `${counted(lag_records, "record")} to apply` : "behind the log"),
    tile("Rate", rate(rows_per_second), "changed and copied"),
    tile("Time to catch up", catchUp(subscription), "at the present rate"),
    tile(
      "Retention left",
      retentionLeft(subscription),
      retention_left_bytes !== null ? "of changes, before a new copy is due" : "before a new copy is due",
    ),
  );
}

/**
 * @param {Detail} detail
 * @returns {Element}
 */
function verification({ about, subscription }) {
  const { last_verification: last, verifying, tables } = subscription;
  const canAct = !whyReadOnly(about, subscription);
  const differing = last?.differing.filter((name) => tables.some((table) => table.name === name)) ?? [];
  const more = last ? last.differences - last.differing.length : 0;
  const outcome = last && [
    last.equal && badge({ tone: "good", label: "Equal" }),
    last.differences > 0 && badge({ tone: "bad", label: "Differs" }),
    last.failure && badge({ tone: "warn", label: "Incomplete" }),
  ];
  return h(
    "section.card.heading",
    { "aria-label": "Last verification" },
    h(
      "div",
      {},
      h("h2", {}, "Last verification ", outcome, verifying && badge({ tone: "busy", label: "Comparing now" })),
      h(
        "p.note",
        {},
        last
          ? `${sentence(ago(unixTime(last.time)))}: ${counted(last.tables, "table")}, ${counted(last.rows, "row")}`
          : "It has not been compared with the publisher yet.",
      ),
      last &&
        last.differences > 0 &&
        h("p", {}, h("code", {}, last.differing.join(", ")), more > 0 && ` and ${more} more`),
      last && last.left_out > 0 && h("p.note", {}, `Left out, as no mirror: ${counted(last.left_out, "table")}`),
      last?.failure && h("p.cause", {}, last.failure),
    ),
    canAct &&
      h(
        "div.buttons",
        {},
        differing.length > 0 && button("repair", "Copy these again…", () => resync(subscription, differing), "primary"),
        !verifying && button("verify", "Verify now", () => verify(subscription)),
      ),
  );
}

/**
 * @param {Detail} detail
 * @returns {Element}
 */
function schemaView({ subscription: { schema_changes, not_copied } }) {
  const row = (/** @type {string} */ object, /** @type {string} */ text, /** @type {Element} */ last) =>
    h("tr", {}, h("td", {}, h("code", {}, object)), h("td.wide.cause", {}, text), h("td.number", {}, last));
  const rows = [
    ...not_copied.map(({ object, reason }) => row(object, reason, badge({ tone: "warn", label: "Not copied" }))),
    ...schema_changes.map(({ object, change, time }) =>
      row(object, change, h("time", { datetime: time }, ago(unixTime(time)))),
    ),
  ];
  return rows.length > 0
    ? table("Schema changes", ["Object", "Change", ">When"], rows)
    : h("p.empty", {}, "No change of schema has come through yet.");
}
