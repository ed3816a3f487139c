// The changes that a subscription has passed over. They are read when asked for, since that is a query on the subscriber.

import { button, redraw, retrySkipped, whyReadOnly } from "./actions.js";
import { asRefusal, call, subscriptionPath } from "./api.js";
import { h, table } from "./dom.js";

/** @import { Detail } from "./api.js" */
/** @typedef {Record<string, string | null> | null} Values */
/** @typedef {{id: number, lsn: string, commit_time: string, table: string, op: string, before: Values, after: Values,
 *   reason: string}} Change */
/** @typedef {{changes: Change[], has_more: boolean}} Listing */

/** @returns {(detail: Detail) => Element} */
export function skippedView() {
  /** @type {Listing | string} The text stands in for the list. */
  let listing = "Loading…";
  let hasAsked = false;
  const load = async (/** @type {string} */ name, after = 0) => {
    hasAsked = true;
    try {
      listing = /** @type {Listing} */ (await call(`${subscriptionPath(name)}/skipped?after=${after}`));
    } catch (error) {
      listing = asRefusal(error).message;
    }
    redraw();
    return null;
  };
  return ({ about, subscription }) => {
    const { name } = subscription;
    if (!about.has_token) return h("p.empty", {}, "Skipped changes hold row values. Set http.token to see them here.");
    const refusal = whyReadOnly(about, subscription);
    if (refusal) return h("p.empty", {}, refusal);
    if (!hasAsked) void load(name);
    const { changes, has_more } = typeof listing === "string" ? { changes: [], has_more: false } : listing;
    const retry = () => retrySkipped(subscription).finally(() => load(name));
    return h(
      "div",
      { id: "skipped" },
      h(
        "div.toolbar",
        {},
        h("span.note", {}, "Oldest first. Once mended otherwise: ", h("code", {}, `walrace skipped ${name} --clear`)),
        button("reload-skipped", "Reload", () => load(name)),
        has_more && button("later-skipped", "Later ones", () => load(name, changes.at(-1)?.id)),
        changes.length > 0 && button("retry-skipped", "Try again…", retry, "primary"),
      ),
      changes.length > 0
        ? table("Skipped changes", ["Change", "Table", "Transaction"], changes.map(line))
        : h("p.empty", {}, typeof listing === "string" ? listing : "No skipped change is recorded."),
    );
  };
}

/**
 * @param {Change} change
 * @returns {Element}
 */
function line({ lsn, commit_time, table, op, before, after, reason }) {
  const values = (/** @type {Values} */ row) =>
    row
      ? [
          Object.entries(row)
            .map(([name, value]) => `${name}=${value ?? "NULL"}`)
            .join(" "),
        ]
      : [];
  const text = `${op} ${[before, after].flatMap(values).join(" → ")}`;
  return h(
    "tr",
    {},
    h("td.wide", {}, h("code", {}, text), h("p.note.cause", {}, reason)),
    h("td", {}, h("code", {}, table)),
    h("td", {}, h("code", {}, lsn), h("p.note", {}, commit_time)),
  );
}
