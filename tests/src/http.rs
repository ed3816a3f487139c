//! Reaching the HTTP port of a process.

use std::fs;
use std::io::{Read, Write};
use std::net::{Ipv4Addr, TcpStream};

use crate::wait::patience;

const LISTENING: &str = "0A";

pub struct Response {
    pub status: u16,
    pub head: String,
    pub body: String,
}

impl Response {
    #[track_caller]
    pub fn json(&self) -> serde_json::Value {
        self.body.parse().unwrap_or_else(|_| panic!("{}\n\n{}", self.head, self.body))
    }
}

/// Asks the kernel, because a port chosen beforehand could be taken by another test before the process binds it.
pub fn listening_port(pid: u32) -> Option<u16> {
    let descriptors = fs::read_dir(format!("/proc/{pid}/fd")).ok()?;
    let open: Vec<_> = descriptors.filter_map(|entry| fs::read_link(entry.ok()?.path()).ok()).collect();
    fs::read_to_string("/proc/net/tcp").ok()?.lines().find_map(|line| {
        let fields: Vec<_> = line.split_whitespace().collect();
        let [_, local, _, LISTENING, _, _, _, _, _, inode, ..] = fields[..] else { return None };
        open.iter().find(|target| target.as_os_str() == format!("socket:[{inode}]").as_str())?;
        u16::from_str_radix(local.split_once(':')?.1, 16).ok()
    })
}

pub fn get(port: u16, path: &str) -> Response {
    request(port, &format!("GET {path}"), &[], "")
}

pub fn put_json(port: u16, path: &str, body: &serde_json::Value) -> Response {
    request(port, &format!("PUT {path}"), &["Content-Type: application/json"], &body.to_string())
}

/// `action` is a method and a path. It names `127.0.0.1` unless one of the headers is a `Host`.
pub fn request(port: u16, action: &str, headers: &[&str], body: &str) -> Response {
    let mut socket = TcpStream::connect((Ipv4Addr::LOCALHOST, port)).unwrap();
    socket.set_read_timeout(Some(patience())).unwrap();
    let host = (!headers.iter().any(|header| header.starts_with("Host:"))).then_some("Host: 127.0.0.1");
    let headers: String = host.iter().chain(headers).map(|header| format!("{header}\r\n")).collect();
    // HTTP/1.0 rules out a chunked reply.
    let request = format!("{action} HTTP/1.0\r\n{headers}Content-Length: {}\r\n\r\n{body}", body.len());
    socket.write_all(request.as_bytes()).unwrap();
    let mut reply = String::new();
    socket.read_to_string(&mut reply).unwrap();
    let (head, body) = reply.split_once("\r\n\r\n").expect("a reply has a head");
    let status = head.split(' ').nth(1).and_then(|status| status.parse().ok()).expect("a reply has a status");
    Response { status, head: head.to_owned(), body: body.to_owned() }
}
