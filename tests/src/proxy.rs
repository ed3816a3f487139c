//! A TCP proxy on loopback that breaks its connections on request.

use std::io::{Read, Write};
use std::net::{Ipv4Addr, Shutdown, TcpListener, TcpStream};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU16};
use std::sync::{Arc, Mutex, Weak, mpsc};
use std::thread::{self, sleep};
use std::time::{Duration, Instant};

/// Picks a request out of what a client sends.
pub type Trap = fn(&[u8]) -> bool;

pub struct Proxy {
    pub port: u16,
    shared: Arc<Shared>,
}

#[derive(Default)]
struct Shared {
    target: AtomicU16,
    links: Mutex<Vec<Weak<Link>>>,
    trap: Mutex<Option<Trap>>,
    /// A trapped request is kept from the server for this long.
    delay: Mutex<Duration>,
    round_trip: Mutex<Duration>,
    stalled: AtomicBool,
    closed: AtomicBool,
}

/// The client's socket, then the server's.
struct Link {
    ends: [TcpStream; 2],
    /// Nothing more is passed on, not even a close.
    mute: AtomicBool,
}

impl Proxy {
    pub fn start(target: u16) -> Self {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
        let shared = Arc::new(Shared { target: target.into(), ..Shared::default() });
        let proxy = Self { port: listener.local_addr().unwrap().port(), shared: shared.clone() };
        thread::spawn(move || {
            for client in listener.incoming().flatten().take_while(|_| !shared.closed.load(SeqCst)) {
                if let Ok(server) = TcpStream::connect((Ipv4Addr::LOCALHOST, shared.target.load(SeqCst))) {
                    shared.join(Arc::new(Link { ends: [client, server], mute: false.into() }));
                }
            }
        });
        proxy
    }

    /// For the server that a URL names.
    pub fn before(url: &str) -> Self {
        Self::start(port_in(url))
    }

    /// The URL with the proxy's port.
    pub fn reroute(&self, url: &str) -> String {
        url.replace(&format!(":{}/", port_in(url)), &format!(":{}/", self.port))
    }

    pub fn point_at(&self, target: u16) {
        self.shared.target.store(target, SeqCst);
    }

    /// For the connections to come. It adds no limit on their bandwidth.
    pub fn set_round_trip(&self, time: Duration) {
        *self.shared.round_trip.lock().unwrap() = time;
    }

    pub fn cut(&self) {
        self.shared.links().iter().for_each(|link| link.cut());
    }

    pub fn stall(&self, stalled: bool) {
        self.shared.stalled.store(stalled, SeqCst);
    }

    /// The present connections fall silent for good. Only the side that is `told` sees them close: 0 is the client.
    pub fn half_open(&self, told: Option<usize>) {
        for link in self.shared.links() {
            link.mute.store(true, SeqCst);
            _ = told.map(|side| link.ends[side].shutdown(Shutdown::Both));
        }
    }

    /// The next such request reaches the server, and its connection is cut in place of the reply.
    pub fn set_trap(&self, trap: Option<Trap>) {
        *self.shared.trap.lock().unwrap() = trap;
    }

    /// Unless this is zero, the client is cut off at once, and its trapped request reaches the server only this much later.
    pub fn delay_trapped(&self, delay: Duration) {
        *self.shared.delay.lock().unwrap() = delay;
    }

    pub fn has_trap(&self) -> bool {
        self.shared.trap.lock().unwrap().is_some()
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.shared.closed.store(true, SeqCst);
        self.stall(false);
        self.cut();
        // Wakes the listener.
        _ = TcpStream::connect((Ipv4Addr::LOCALHOST, self.port));
    }
}

impl Shared {
    fn join(self: &Arc<Self>, link: Arc<Link>) {
        let mut links = self.links.lock().unwrap();
        links.retain(|link| link.strong_count() > 0);
        links.push(Arc::downgrade(&link));
        for side in [0, 1] {
            _ = link.ends[side].set_nodelay(true);
            let (shared, link) = (self.clone(), link.clone());
            match *self.round_trip.lock().unwrap() {
                Duration::ZERO => thread::spawn(move || shared.pump(&link, side)),
                time => thread::spawn(move || link.pump_late(side, time / 2)),
            };
        }
    }

    fn pump(&self, link: &Link, side: usize) {
        let (mut from, mut to, mut buffer) = (&link.ends[side], &link.ends[1 - side], vec![0; 64 << 10]);
        while let Ok(size @ 1..) = from.read(&mut buffer) {
            while self.stalled.load(SeqCst) {
                sleep(Duration::from_millis(10));
            }
            let bytes = &buffer[..size];
            if link.mute.load(SeqCst) {
                continue;
            }
            if side == 0 && self.trap.lock().unwrap().take_if(|trap| trap(bytes)).is_some() {
                link.mute.store(true, SeqCst);
                let delay = *self.delay.lock().unwrap();
                if !delay.is_zero() {
                    _ = from.shutdown(Shutdown::Both);
                    sleep(delay);
                }
                _ = to.write_all(bytes);
                sleep(Duration::from_millis(300));
                return link.cut();
            }
            if to.write_all(bytes).is_err() {
                break;
            }
        }
        if !link.mute.load(SeqCst) {
            // What the other side has sent is still passed on, as a server's last error must be.
            _ = to.shutdown(Shutdown::Write);
            _ = from.shutdown(Shutdown::Both);
        }
    }

    fn links(&self) -> Vec<Arc<Link>> {
        self.links.lock().unwrap().iter().filter_map(Weak::upgrade).collect()
    }
}

impl Link {
    fn pump_late(&self, side: usize, delay: Duration) {
        let (mut from, mut to, mut buffer) = (&self.ends[side], &self.ends[1 - side], vec![0; 256 << 10]);
        let (sender, under_way) = mpsc::sync_channel::<(Instant, Vec<u8>)>(1000);
        thread::scope(|scope| {
            scope.spawn(move || {
                for (due, bytes) in under_way {
                    sleep(due.saturating_duration_since(Instant::now()));
                    _ = to.write_all(&bytes);
                }
                self.cut();
            });
            while let Ok(size @ 1..) = from.read(&mut buffer) {
                _ = sender.send((Instant::now() + delay, buffer[..size].to_vec()));
            }
            drop(sender);
        });
    }

    fn cut(&self) {
        self.ends.iter().for_each(|end| _ = end.shutdown(Shutdown::Both));
    }
}

fn port_in(url: &str) -> u16 {
    url.rsplit([':', '/']).nth(1).and_then(|port| port.parse().ok()).expect("the URL has a port")
}
