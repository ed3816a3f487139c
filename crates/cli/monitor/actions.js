// What an operator can do. Whatever can delete or pass over rows shows its plan first.

import { asRefusal, call, subscriptionPath } from "./api.js";
import { byId, h, patch } from "./dom.js";
import { sentence } from "./format.js";

/** @import { About, Subscription } from "./api.js" */

const TOAST_MS = 6000;
const MOST_STEPS = 200;
/** What `resume` accepts, by the code of the stop. */
const CONSENTS = new Map([
  ["doubt", "go on with the table's rows as they are, though they may be wrong"],
  ["mapping_change", "leave the rows that were written under the old mapping as they are"],
  ["replaced", "accept the subscriber's tables as they are now"],
  ["schema_change", "take it that the subscriber's table has been altered as the stop asks"],
]);

let isBusy = false;
let toastTimer = 0;

/** Has the page read everything again. */
export function refresh() {
  dispatchEvent(new Event("refresh"));
}

/** Has the page drawn again from what it has. */
export function redraw() {
  dispatchEvent(new Event("redraw"));
}

/**
 * @param {About} about
 * @param {Subscription} subscription
 * @returns {string | null} Why this page cannot act on it.
 */
export function whyReadOnly(about, subscription) {
  if (!about.has_token) return "Read only. Set http.token in the configuration to act from here.";
  if (!subscription.has_login) return "This process has no login for the subscriber. To act, open its apply's monitor.";
  return null;
}

/**
 * @param {string} id
 * @param {string} label
 * @param {() => Promise<string | null>} act Gives what to tell the operator, unless they have backed out.
 * @param {string} [kind]
 * @returns {Element}
 */
export function button(id, label, act, kind = "plain") {
  const onclick = async () => {
    if (isBusy) return;
    isBusy = true;
    redraw();
    try {
      const done = await act();
      if (done) toast(done);
    } catch (error) {
      await ask("That did not work", [h("pre", {}, asRefusal(error).message)], null);
    } finally {
      isBusy = false;
      refresh();
    }
  };
  return h(`button.${kind}`, { id, type: "button", onclick, "aria-disabled": isBusy && "true" }, label);
}

/**
 * @param {Subscription} subscription
 * @returns {Promise<string>}
 */
export async function pause({ name }) {
  /** @type {{done: boolean}} */
  const { done } = await call(`${subscriptionPath(name)}/pause`, {});
  return done ? `${name} is paused.` : `${name} will pause once its batch is done.`;
}

/**
 * @param {Subscription} subscription
 * @param {{skip: string | null, record?: number}} [skipping]
 * @returns {Promise<string | null>}
 */
export async function resume({ name, state, problem }, { skip, record } = { skip: null }) {
  const what = record === undefined ? `every change of transaction ${skip}` : `record ${record} of transaction ${skip}`;
  const consent = state === "stopped" && CONSENTS.get(problem?.code ?? "");
  const plan = skip
    ? [`pass over ${what}`, "keep what is passed over among the skipped changes"]
    : consent && [consent];
  if (plan && !(await confirm(`Resume ${name}?`, plan, skip ? "Skip and resume" : "Resume"))) return null;
  await call(`${subscriptionPath(name)}/resume`, { skip, record });
  return `${name} will go on.`;
}

/**
 * @param {Subscription} subscription
 * @param {string[]} tables With none, all.
 * @returns {Promise<string | null>}
 */
export async function resync({ name }, tables) {
  const path = `${subscriptionPath(name)}/resync`;
  /** @type {{plan: string[]}} */
  const { plan } = await call(path, { tables, dry_run: true });
  if (!(await confirm(`Copy ${tables.join(", ") || `all tables of ${name}`} again?`, plan, "Copy again"))) return null;
  await call(path, { tables, plan });
  return `${name} will copy again.`;
}

/**
 * @param {Subscription} subscription
 * @returns {Promise<string>}
 */
export async function verify({ name }) {
  await call(`${subscriptionPath(name)}/verify`, {});
  return `Comparing ${name} with the publisher.`;
}

/**
 * @param {Subscription} subscription
 * @returns {Promise<string | null>}
 */
export async function retrySkipped({ name }) {
  const plan = ["apply each skipped change that cannot undo a later one", "keep the others, each with the reason"];
  if (!(await confirm("Try the skipped changes again?", plan, "Try again"))) return null;
  /** @type {{done: boolean}} */
  const { done } = await call(`${subscriptionPath(name)}/skipped/retry`, {});
  return done ? "They have been tried again." : "They are being tried again.";
}

/**
 * @param {string} title
 * @param {string[]} plan
 * @param {string} verb
 * @returns {Promise<boolean>}
 */
function confirm(title, plan, verb) {
  const steps = plan.slice(0, MOST_STEPS).map((step) => h("li", {}, sentence(step)));
  const more = plan.length > MOST_STEPS && h("li", {}, `And ${plan.length - MOST_STEPS} more`);
  return ask(title, [h("p", {}, "This will:"), h("ul.plan", { tabindex: 0 }, steps, more)], verb);
}

/**
 * @param {string} title
 * @param {Element[]} body
 * @param {string | null} verb With none, it only informs.
 * @returns {Promise<boolean>}
 */
function ask(title, body, verb) {
  const dialog = /** @type {HTMLDialogElement} */ (byId("dialog"));
  const choices = h(
    "div.buttons",
    {},
    h("button.plain", { type: "button", autofocus: true, onclick: () => dialog.close() }, verb ? "Cancel" : "Close"),
    verb && h("button.danger", { type: "button", onclick: () => dialog.close("yes") }, verb),
  );
  dialog.replaceChildren(h("h2", { id: "dialog-title" }, title), ...body, choices);
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.addEventListener("close", () => resolve(dialog.returnValue === "yes"), { once: true });
  });
}

/** @param {string} text */
function toast(text) {
  patch(byId("toast"), h("p", {}, text));
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => patch(byId("toast")), TOAST_MS);
}
