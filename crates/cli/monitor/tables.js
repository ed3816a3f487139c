// A subscription's tables. There may be thousands, so only a page of them is ever in the document.

import { button, redraw, resync, whyReadOnly } from "./actions.js";
import { h, table, valueOf } from "./dom.js";
import { UNKNOWN, ago, counted, duration, rate } from "./format.js";
import { badge, rank } from "./health.js";

/** @import { Detail, Table } from "./api.js" */
/** @import { Health } from "./health.js" */
/** @typedef {{table: Table, health: Health, rowsPerSecond: number | null, lastChange: number | null}} Row */

const PAGE = 25;
/** @type {Record<string, Health>} */
const STATES = {
  failed: { tone: "bad", label: "Failed" },
  loading: { tone: "busy", label: "Loading" },
  "catching-up": { tone: "busy", label: "Catching up" },
  pending: { tone: "idle", label: "Pending" },
  live: { tone: "good", label: "Live" },
  unmapped: { tone: "idle", label: "Left out" },
};
/** @type {Record<string, (a: Row, b: Row) => number>} Ties stay in the order of their names. */
const ORDERS = {
  "Worst first": (a, b) => urgency(a) - urgency(b),
  "Busiest first": (a, b) => (b.rowsPerSecond ?? 0) - (a.rowsPerSecond ?? 0),
  "Last changed first": (a, b) => (b.lastChange ?? 0) - (a.lastChange ?? 0),
  "By name": () => 0,
};

/** @returns {(detail: Detail) => Element} A view that keeps its search, order and page. */
export function tablesView() {
  let choice = { search: "", order: "Worst first", page: 0 };
  const choose = (/** @type {Partial<typeof choice>} */ change) => {
    choice = { ...choice, page: 0, ...change };
    redraw();
  };
  return (detail) => {
    const { tables } = detail.subscription;
    const search = choice.search.trim().toLowerCase();
    const rows = tables.filter((it) => it.name.toLowerCase().includes(search)).map((it) => rowOf(it, detail));
    rows.sort(ORDERS[choice.order]);
    const page = Math.max(0, Math.min(choice.page, Math.ceil(rows.length / PAGE) - 1));
    const shown = rows.slice(page * PAGE, (page + 1) * PAGE);
    const turn = (/** @type {string} */ label, /** @type {number} */ to) => {
      const exists = to >= 0 && to * PAGE < rows.length;
      const onclick = () => exists && choose({ page: to });
      return h(
        "button.plain",
        { id: `page-${label}`, type: "button", "aria-disabled": !exists && "true", onclick },
        label,
      );
    };
    const nothing = tables.length > 0 ? "No table's name has that in it." : "No tables are known yet.";
    return h(
      "div",
      { id: "tables" },
      h(
        "div.toolbar",
        {},
        h("input", {
          id: "search",
          type: "search",
          placeholder: `Search ${counted(tables.length, "table")}`,
          "aria-label": "Search tables",
          oninput: (event) => choose({ search: valueOf(event) }),
        }),
        h(
          "select",
          { id: "order", "aria-label": "Order", oninput: (event) => choose({ order: valueOf(event) }) },
          Object.keys(ORDERS).map((order) => h("option", {}, order)),
        ),
      ),
      rows.length === 0
        ? h("p.empty", {}, nothing)
        : table(
            "Tables",
            ["Table", "State", ">Rate", ">Last change", ">Action"],
            shown.map((row) => line(row, detail)),
          ),
      rows.length > PAGE &&
        h(
          "div.toolbar.pager",
          {},
          h("span.note", {}, `${page * PAGE + 1}–${page * PAGE + shown.length} of ${rows.length.toLocaleString("en")}`),
          turn("Previous", page - 1),
          turn("Next", page + 1),
        ),
    );
  };
}

/**
 * @param {Table} table
 * @param {Detail} detail
 * @returns {Row}
 */
function rowOf(table, { activity }) {
  const [rowsPerSecond, lastChange] = activity?.tables[table.name] ?? [activity && 0, null];
  /** @type {Health} */
  const health =
    table.doubt && table.state === "live"
      ? { tone: "warn", label: "In doubt" }
      : (STATES[table.state] ?? { tone: "warn", label: table.state });
  return { table, health, rowsPerSecond: table.copy?.rows_per_second ?? rowsPerSecond, lastChange };
}

/**
 * @param {Row} row
 * @returns {number}
 */
function urgency({ table, health }) {
  return table.state === "unmapped" ? Number.MAX_SAFE_INTEGER : rank(health);
}

/**
 * @param {Row} row
 * @param {Detail} detail
 * @returns {Element}
 */
function line({ table, health, rowsPerSecond, lastChange }, { about, subscription }) {
  const { name, copy, withheld } = table;
  const remarks = [table.problem?.cause, table.doubt, withheld.length > 0 && `Withheld: ${withheld.join(", ")}`];
  const left = copy && copy.seconds_left !== null ? `, ${duration(Math.ceil(copy.seconds_left))} left` : "";
  const progress =
    copy &&
    h(
      "div.copy",
      {},
      h("progress", {
        max: copy.expected_rows,
        value: copy.expected_rows && copy.rows,
        "aria-label": `Copy of ${name}`,
      }),
      h("span.note", {}, counted(copy.rows, "row") + left),
    );
  const canCopy = table.state !== "unmapped" && !whyReadOnly(about, subscription);
  return h(
    "tr",
    {},
    h(
      "td.wide",
      {},
      h("code", {}, name),
      remarks.map((text) => text && h("p.note.cause", {}, text)),
    ),
    h("td", {}, badge(health), progress),
    h("td.number", {}, rate(rowsPerSecond)),
    h("td.number", { "data-label": "Changed" }, lastChange === null ? UNKNOWN : ago(lastChange)),
    h("td.number", {}, canCopy && button(`resync-${name}`, "Copy again…", () => resync(subscription, [name]), "quiet")),
  );
}
