//! Keeping every client supplied with a valid token.
//!
//! librdkafka asks for one only when a client is polled, which some never are, and a reader is not while it waits for its
//! subscriber. So a thread gives each new token to every client.

use std::collections::HashMap;
use std::ffi::{CStr, CString};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, Once, PoisonError, Weak};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use rdkafka::bindings::{rd_kafka_oauthbearer_set_token, rd_kafka_resp_err_t, rd_kafka_t};
use walrace_login::{Login, Token};

const RETRY: Duration = Duration::from_secs(2);
const LOOK_EVERY: Duration = Duration::from_millis(250);

pub(super) struct Tokens {
    login: Login,
    started: Once,
    next_id: AtomicU64,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    token: Option<Token>,
    clients: HashMap<u64, (Handle, Report)>,
}

/// Tells a client why it has no token, or that it has one again.
type Report = Box<dyn Fn(Option<String>) + Send>;

struct Handle(*mut rd_kafka_t);

#[allow(unsafe_code)]
// SAFETY: librdkafka's functions may be called from any thread.
unsafe impl Send for Handle {}

/// A client gets tokens until this is dropped, which must be before the client is.
pub(super) struct Supply {
    tokens: Arc<Tokens>,
    id: u64,
}

impl Tokens {
    pub(super) fn new(login: Login) -> Arc<Self> {
        Arc::new(Self { login, started: Once::new(), next_id: AtomicU64::new(0), state: Mutex::default() })
    }

    pub(super) fn supply(self: &Arc<Self>, client: *mut rd_kafka_t, report: Report) -> Supply {
        self.started.call_once(|| {
            let tokens = Arc::downgrade(self);
            std::thread::spawn(move || renew(&tokens));
        });
        let (id, mut state) = (self.next_id.fetch_add(1, Ordering::Relaxed), self.state());
        let client = Handle(client);
        if let Some(Err(refusal)) = state.token.as_ref().map(|token| self.give(&client, token)) {
            report(Some(refusal));
        }
        state.clients.insert(id, (client, report));
        Supply { tokens: self.clone(), id }
    }

    /// Returns when to do it again.
    fn fetch(&self) -> SystemTime {
        let (fetched, now, mut state) = (self.login.token(), SystemTime::now(), self.state());
        match fetched {
            Ok(token) => {
                state.clients.values().for_each(|(client, report)| report(self.give(client, &token).err()));
                now + state.token.insert(token).expires.duration_since(now).unwrap_or_default().max(RETRY) / 2
            }
            Err(problem) => {
                if state.token.as_ref().is_some_and(|token| token.expires > now) {
                    tracing::warn!("cannot renew the token for Kafka: {problem}");
                } else {
                    state.clients.values().for_each(|(_, report)| report(Some(problem.clone())));
                }
                now + RETRY
            }
        }
    }

    /// Call with the state locked, so that the client is not dropped meanwhile.
    fn give(&self, client: &Handle, token: &Token) -> Result<(), String> {
        let text =
            |text: &str| CString::new(text).map_err(|_| "the token or an extension holds a NUL character".to_owned());
        let extensions = self.login.extensions().iter().flat_map(|(name, value)| [text(name), text(value)]);
        let (value, extensions) = (text(&token.value)?, extensions.collect::<Result<Vec<_>, _>>()?);
        let mut pointers: Vec<_> = extensions.iter().map(|it| it.as_ptr()).collect();
        let expires = token.expires.duration_since(UNIX_EPOCH).unwrap_or_default().as_millis() as i64;
        let mut error = [0_u8; 256];
        #[allow(unsafe_code)]
        // SAFETY: the client lives while it is listed, and librdkafka copies the strings before it returns.
        let code = unsafe {
            let (list, error_text) = (pointers.as_mut_ptr(), error.as_mut_ptr().cast());
            rd_kafka_oauthbearer_set_token(
                client.0,
                value.as_ptr(),
                expires,
                c"walrace".as_ptr(),
                list,
                pointers.len(),
                error_text,
                error.len(),
            )
        };
        if code == rd_kafka_resp_err_t::RD_KAFKA_RESP_ERR_NO_ERROR {
            return Ok(());
        }
        Err(format!(
            "the token cannot be used: {}",
            CStr::from_bytes_until_nul(&error).unwrap_or_default().to_string_lossy()
        ))
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Supply {
    fn drop(&mut self) {
        self.tokens.state().clients.remove(&self.id);
    }
}

/// It goes by the wall clock, as a token's life does, so a machine that has slept renews at once.
fn renew(tokens: &Weak<Tokens>) {
    let mut due = UNIX_EPOCH;
    while let Some(tokens) = tokens.upgrade() {
        if SystemTime::now() >= due {
            due = tokens.fetch();
        }
        drop(tokens);
        std::thread::sleep(LOOK_EVERY);
    }
}
