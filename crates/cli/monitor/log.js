// A publication's newest records, or one transaction's.

import { redraw } from "./actions.js";
import { h, table } from "./dom.js";
import { timeOfDay, unixTime } from "./format.js";

/** @typedef {{commit_time: string, lsn: string, sequence: number, kind: string, text: string}} LogRecord */

/**
 * @param {string} publication
 * @param {URLSearchParams} query
 * @returns {(log: {records: LogRecord[]}) => Element[]}
 */
export function logView(publication, query) {
  const lsn = query.get("lsn");
  /** @type {LogRecord[] | null} What stays on the screen while someone reads it. */
  let held = null;
  return ({ records }) => {
    const shown = lsn ? records : (held ?? records).toReversed();
    const onclick = () => {
      held = held ? null : records;
      redraw();
    };
    const line = (/** @type {LogRecord} */ it) =>
      h(
        String(it.sequence) === query.get("record") ? "tr.blamed" : "tr",
        {},
        h("td", {}, h("time", { datetime: it.commit_time }, timeOfDay(unixTime(it.commit_time)))),
        h("td", {}, h("code", {}, it.lsn)),
        h("td.number", {}, `#${it.sequence}`),
        h("td", {}, it.kind),
        h("td.wide", {}, h("code", {}, it.text)),
      );
    const nothing = lsn ? "The log has no transaction that committed there." : "Nothing has changed lately.";
    return [
      h(
        "div.heading",
        {},
        h(
          "div",
          {},
          h("a.back", { href: "#/" }, "Overview"),
          h("h1", {}, lsn ? `Transaction ${lsn}` : `Live tail of ${publication}`),
          h(
            "p.note",
            {},
            `${lsn ? "Up to 100 records" : "The newest 100 records"}, as the publisher sent them, before any mapping`,
          ),
        ),
        !lsn && h("button.plain", { id: "freeze", type: "button", onclick }, held ? "Follow" : "Freeze"),
      ),
      h(
        "section.card",
        {},
        shown.length > 0
          ? table("Records", ["Committed", "Transaction", ">Record", "Kind", "Change"], shown.map(line))
          : h("p.empty", {}, nothing),
      ),
    ];
  };
}
