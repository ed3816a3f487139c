//! A stand-in for an HTTP service, on loopback.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

/// It stops when it is dropped.
pub struct Mock {
    pub address: String,
    stopped: Arc<AtomicBool>,
}

impl Mock {
    /// `answer` is given each request's whole text, and returns a status and a body.
    pub fn start(mut answer: impl FnMut(&str) -> (u16, String) + Send + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let mock = Self { address: listener.local_addr().unwrap().to_string(), stopped: Arc::default() };
        let stopped = mock.stopped.clone();
        std::thread::spawn(move || {
            for socket in listener.incoming().flatten().take_while(|_| !stopped.load(Ordering::Relaxed)) {
                if let Ok(request) = read(&socket) {
                    let (status, body) = answer(&request);
                    let length = body.len();
                    _ = write!(
                        &socket,
                        "HTTP/1.1 {status} X\r\nContent-Length: {length}\r\nConnection: close\r\n\r\n{body}"
                    );
                }
            }
        });
        mock
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }
}

impl Drop for Mock {
    fn drop(&mut self) {
        self.stopped.store(true, Ordering::Relaxed);
        _ = TcpStream::connect(&self.address);
    }
}

fn read(socket: &TcpStream) -> std::io::Result<String> {
    let (mut reader, mut request) = (BufReader::new(socket), String::new());
    while reader.read_line(&mut request)? > "\r\n".len() {}
    let length = |line: &str| line.to_lowercase().strip_prefix("content-length: ")?.parse().ok();
    reader.take(request.lines().find_map(length).unwrap_or(0)).read_to_string(&mut request)?;
    Ok(request)
}
