//! Why a test failed, for saying it again below the services' logs. The end of the output is often all that is read.

use std::cell::RefCell;
use std::panic;
use std::sync::Once;

thread_local! {
    static LAST: RefCell<String> = RefCell::default();
}

pub(crate) fn remember() {
    static HOOKED: Once = Once::new();
    HOOKED.call_once(|| {
        let usual = panic::take_hook();
        panic::set_hook(Box::new(move |info| {
            LAST.set(info.to_string());
            usual(info);
        }));
    });
}

pub(crate) fn last() -> String {
    LAST.take()
}
