// Asking for the token.

import { refresh } from "./actions.js";
import { hasToken, setToken } from "./api.js";
import { byId, h } from "./dom.js";

/** @returns {Element} */
export function loginView() {
  const onsubmit = (/** @type {Event} */ event) => {
    event.preventDefault();
    // A header cannot carry other characters, and no token has them.
    setToken(/** @type {HTMLInputElement} */ (byId("token")).value.trim().replace(/[^!-~]/g, "?"));
    refresh();
  };
  return h(
    "form.card.login",
    { onsubmit },
    h("h1", {}, "Log in"),
    h("label", { for: "token" }, "Token"),
    h("input", { id: "token", type: "password", autocomplete: "current-password", required: true, autofocus: true }),
    h("p.note", {}, "It is ", h("code", {}, "http.token"), " in the configuration, and is kept only in this tab."),
    hasToken() && h("p.refused", { role: "alert" }, "That token was refused."),
    h("button.primary", { type: "submit" }, "Log in"),
  );
}
