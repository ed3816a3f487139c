//! Real Chromium, driven through ChromeDriver. `deploy/local/browser` installs both.

use std::fs;
use std::process::Command;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::wait::{patience, poll};
use crate::{Process, eventually, listening_port, repository};

const ELEMENT: &str = "element-6066-11e4-a52e-4f735466cecf";
const DESK: [u32; 2] = [1280, 800];
const PHONE: [u32; 2] = [375, 720];

pub struct Browser {
    session: String,
    _driver: Process,
    _profile: TempDir,
}

impl Browser {
    pub fn start() -> Self {
        let driver = Process::spawn(Command::new(repository().join("deploy/local/browser")).arg("--port=0"), "");
        eventually("ChromeDriver has started", || {
            assert!(driver.is_running(), "{}", driver.finish());
            driver.stdout().contains("started successfully")
        });
        let (address, profile) =
            (format!("http://127.0.0.1:{}", listening_port(driver.pid()).unwrap()), TempDir::new().unwrap());
        let flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking \
                     --disable-component-update --disable-sync --disable-dev-shm-usage --hide-scrollbars";
        let mut flags: Vec<_> = flags.split_whitespace().map(str::to_owned).collect();
        flags.push(format!("--user-data-dir={}", profile.path().display()));
        flags.push("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1".to_owned());
        // As root, it does not start with its sandbox.
        let is_root = std::os::unix::fs::MetadataExt::uid(&fs::metadata(profile.path()).unwrap()) == 0;
        flags.extend(is_root.then(|| "--no-sandbox".to_owned()));
        let wanted = json!({"goog:chromeOptions": {"args": flags}, "goog:loggingPrefs": {"browser": "ALL"}});
        let made = post(&format!("{address}/session"), &json!({"capabilities": {"alwaysMatch": wanted}})).unwrap();
        let session = format!("{address}/session/{}", made["sessionId"].as_str().unwrap());
        let browser = Self { session, _driver: driver, _profile: profile };
        browser.emulate(DESK, "light");
        browser
    }

    pub fn open(&self, url: &str) {
        self.command("url", &json!({"url": url})).unwrap();
    }

    /// The body of a function.
    #[track_caller]
    pub fn run(&self, script: &str) -> Value {
        self.command("execute/sync", &json!({"script": script, "args": []})).unwrap()
    }

    /// What a person can read on the page.
    pub fn text(&self) -> String {
        self.run("return document.body.innerText").as_str().unwrap().to_owned()
    }

    /// Waits until the page has all the words.
    #[track_caller]
    pub fn shows(&self, words: &[&str]) {
        let shown = poll(patience(), || Some(self.text()).filter(|text| words.iter().all(|word| text.contains(word))));
        assert!(shown.is_some(), "the page lacks some of {words:?}:\n{}", self.text());
    }

    /// Waits for a button or a link that starts with these words, and clicks it. An open dialog's come first.
    #[track_caller]
    pub fn click(&self, label: &str) {
        let scope = if self.run("return document.querySelector('dialog').open") == true { "//dialog" } else { "" };
        let path = format!(
            "{scope}//*[self::button or self::a][not(@aria-disabled)][starts-with(normalize-space(), '{label}')]"
        );
        let click = || {
            let found = self.command("element", &json!({"using": "xpath", "value": path})).ok()?;
            self.command(&format!("element/{}/click", found[ELEMENT].as_str()?), &json!({})).ok()
        };
        assert!(poll(patience(), click).is_some(), "cannot click {label:?} in:\n{}", self.text());
    }

    /// Presses a key for each character. A tab, a line feed and an escape are those keys.
    pub fn press(&self, keys: &str) {
        let keys = keys.replace('\t', "\u{e004}").replace('\n', "\u{e007}").replace('\x1b', "\u{e00c}");
        let strokes = keys.chars().flat_map(|key| ["keyDown", "keyUp"].map(|kind| json!({"type": kind, "value": key})));
        let keyboard = json!({"type": "key", "id": "keys", "actions": strokes.collect::<Vec<_>>()});
        self.command("actions", &json!({"actions": [keyboard]})).unwrap();
    }

    /// Presses Tab until the element with this id has the focus.
    #[track_caller]
    pub fn tab_to(&self, id: &str) {
        let has_focus = |_| {
            self.run("return document.activeElement.id") == id || {
                self.press("\t");
                false
            }
        };
        assert!((0..60).any(has_focus), "the keyboard does not reach #{id}");
    }

    /// Checks that the screen fits a desk's and a phone's width, in both themes. With `WALRACE_SCREENSHOTS` set to a folder,
    /// it saves a picture of each there.
    #[track_caller]
    pub fn inspect(&self, screen: &str) {
        for (device, size) in [("phone", PHONE), ("desk", DESK)] {
            for theme in ["dark", "light"] {
                self.emulate(size, theme);
                let width = self.run("return document.documentElement.scrollWidth").as_u64().unwrap();
                assert!(width <= size[0].into(), "{screen} is {width} wide on a {device}");
                if let Ok(folder) = std::env::var("WALRACE_SCREENSHOTS") {
                    let height =
                        self.run("return Math.ceil(document.body.offsetHeight)").as_u64().unwrap().clamp(480, 2400);
                    self.emulate([size[0], height as u32], theme);
                    let picture = self.devtools("Page.captureScreenshot", json!({}));
                    let bytes = STANDARD.decode(picture["data"].as_str().unwrap()).unwrap();
                    fs::write(format!("{folder}/{screen}-{device}-{theme}.png"), bytes).unwrap();
                }
            }
        }
        self.emulate(DESK, "light");
    }

    /// What the page's scripts have thrown, and what its policy has blocked, since the last call.
    pub fn errors(&self) -> Vec<String> {
        let entries = self.command("se/log", &json!({"type": "browser"})).unwrap();
        let errors =
            entries.as_array().unwrap().iter().filter(|it| it["level"] == "SEVERE" && it["source"] != "network");
        errors.map(|entry| entry["message"].to_string()).collect()
    }

    fn emulate(&self, [width, height]: [u32; 2], theme: &str) {
        let size = json!({"width": width, "height": height, "deviceScaleFactor": 1, "mobile": false});
        self.devtools("Emulation.setDeviceMetricsOverride", size);
        self.devtools(
            "Emulation.setEmulatedMedia",
            json!({"features": [{"name": "prefers-color-scheme", "value": theme}]}),
        );
    }

    fn devtools(&self, command: &str, parameters: Value) -> Value {
        self.command("goog/cdp/execute", &json!({"cmd": command, "params": parameters})).unwrap()
    }

    fn command(&self, path: &str, body: &Value) -> Result<Value, String> {
        post(&format!("{}/{path}", self.session), body)
    }
}

/// Killing the driver would leave the browser running.
impl Drop for Browser {
    fn drop(&mut self) {
        _ = agent().delete(&self.session).call();
    }
}

fn post(url: &str, body: &Value) -> Result<Value, String> {
    let mut response = agent().post(url).send(body.to_string()).map_err(|error| error.to_string())?;
    let mut answer: Value = response.body_mut().read_to_string().unwrap().parse().unwrap();
    if response.status().is_success() {
        Ok(answer["value"].take())
    } else {
        Err(answer["value"]["message"].to_string())
    }
}

fn agent() -> ureq::Agent {
    ureq::Agent::config_builder()
        .http_status_as_error(false)
        .proxy(None)
        .timeout_global(Some(patience()))
        .build()
        .into()
}
