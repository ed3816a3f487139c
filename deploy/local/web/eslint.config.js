import js from "@eslint/js";

// TypeScript's checker knows the browser's globals, and finds the names that are not defined.
export default [js.configs.recommended, { rules: { "no-undef": "off", eqeqeq: "error", "no-eval": "error" } }];
