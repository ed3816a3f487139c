// Choosing the screen, keeping it fresh, and saying so when it is not.

import { refresh } from "./actions.js";
import { asRefusal, call, hasToken, logPath, setToken, subscriptionPath } from "./api.js";
import { byId, h, patch } from "./dom.js";
import { duration, setClock } from "./format.js";
import { logView } from "./log.js";
import { loginView } from "./login.js";
import { overviewView } from "./overview.js";
import { subscriptionView } from "./subscription.js";

/** @import { About, Refusal } from "./api.js" */
/** @typedef {{about?: About}} Answer */
/** @typedef {{title: string, path: string, isLive: boolean, view: (answer: never) => Element[]}} Screen */

const POLL_MS = 2000;
const STALE_SECONDS = 15;
const THEME = "walrace.theme";

let screen = route();
/** @type {{answer: Answer, takenAt: number} | null} */
let last = null;
/** @type {Refusal | null} Why the last reading failed. */
let failure = null;
/** @type {About | null} */
let about = null;
/** An answer to an earlier reading than this one is dropped. */
let reading = 0;
let timer = 0;

/** @returns {Screen} */
function route() {
  const address = new URL(location.hash.slice(1).replace(/^\/*/, "/"), location.origin);
  const [, kind, encoded = "", tab = ""] = address.pathname.split("/");
  const name = new URLSearchParams(`name=${encoded}`).get("name") ?? "";
  if (kind === "subscriptions" && name) {
    return { title: name, path: subscriptionPath(name), isLive: true, view: subscriptionView(tab) };
  }
  if (kind === "publications" && name) {
    const [path, query] = [logPath(name) + address.search, address.searchParams];
    return { title: `Log of ${name}`, path, isLive: !query.has("lsn"), view: logView(name, query) };
  }
  return { title: "Overview", path: "overview", isLive: true, view: overviewView };
}

async function read() {
  clearTimeout(timer);
  const own = ++reading;
  /** @type {{answer: Answer} | {refusal: Refusal}} */
  const outcome = await call(screen.path).then(
    (answer) => ({ answer: /** @type {Answer} */ (answer) }),
    (error) => ({ refusal: asRefusal(error) }),
  );
  if (own !== reading) return;
  failure = "refusal" in outcome ? outcome.refusal : null;
  if ("answer" in outcome) {
    const { answer } = outcome;
    last = { answer, takenAt: Date.now() / 1000 - (answer.about?.age_seconds ?? 0) };
    about = answer.about ?? about;
    if (answer.about) setClock(answer.about);
  } else if ([401, 403, 404].includes(outcome.refusal.status)) {
    last = null;
  }
  if (failure?.status !== 401 && (screen.isLive || failure)) {
    timer = setTimeout(() => document.hidden || read(), POLL_MS);
  }
  draw();
}

function draw() {
  document.title = `${screen.title} · Walrace`;
  if (failure?.status === 401) {
    patch(byId("view"), loginView());
  } else if (last) {
    patch(byId("view"), screen.view(/** @type {never} */ (last.answer)));
  } else if (failure) {
    const title = failure.status === 0 ? "Walrace is unreachable" : "This cannot be shown";
    const back = failure.status === 0 ? "The page keeps trying." : h("a", { href: "#/" }, "Go to the overview");
    patch(byId("view"), h("div.empty", {}, h("h1", {}, title), h("p.cause", {}, failure.message), back));
  } else {
    patch(byId("view"), h("p.empty", { "aria-busy": "true" }, "Loading…"));
  }
  drawFrame();
}

function drawFrame() {
  const age = last ? Math.round(Date.now() / 1000 - last.takenAt) : 0;
  const isStale = last !== null && (failure !== null || (screen.isLive && age > STALE_SECONDS));
  const needsLogin = failure?.status === 401;
  byId("view").classList.toggle("stale", isStale);
  const logOut = () => {
    setToken(null);
    refresh();
  };
  const pulse = isStale ? h("span.pulse.warn", {}, `${duration(age)} old`) : h("span.pulse.good", {}, "Live");
  patch(
    byId("bar"),
    h("a.brand", { href: "#/" }, h("img", { src: "monitor/icon.svg", alt: "", width: 26, height: 26 }), "Walrace"),
    h("span.note.name", {}, about && !needsLogin && `${about.name} · ${about.version}`),
    h("span", {}, last && screen.isLive && pulse),
    h("button.quiet", { id: "theme", type: "button", onclick: switchTheme }, "Theme"),
    hasToken() && !needsLogin && h("button.quiet", { id: "logout", type: "button", onclick: logOut }, "Log out"),
  );
  const mistake = last && about?.reload_error;
  patch(
    byId("notices"),
    isStale &&
      h(
        "div.panel.warn",
        {},
        h("h2", {}, "This is out of date"),
        h("p.cause", {}, `${failure?.message ?? "Walrace is slow to answer."} The page keeps trying.`),
      ),
    mistake &&
      h(
        "div.panel.warn",
        {},
        h("h2", {}, "The configuration was not reloaded, and the last one goes on"),
        h("pre", {}, mistake),
      ),
  );
}

/** @returns {boolean} */
function isDark() {
  const chosen = localStorage.getItem(THEME);
  return chosen ? chosen === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
}

function switchTheme() {
  localStorage.setItem(THEME, isDark() ? "light" : "dark");
  applyTheme();
  drawFrame();
}

function applyTheme() {
  document.documentElement.style.colorScheme = localStorage.getItem(THEME) ?? "";
}

addEventListener("hashchange", () => {
  const before = screen.path;
  screen = route();
  if (screen.path !== before) {
    [last, failure] = [null, null];
    byId("view").focus({ preventScroll: true });
    scrollTo(0, 0);
    void read();
  }
  draw();
});
addEventListener("refresh", () => void read());
addEventListener("redraw", draw);
document.addEventListener("visibilitychange", () => document.hidden || failure?.status === 401 || read());
setInterval(drawFrame, 1000);
applyTheme();
draw();
void read();
