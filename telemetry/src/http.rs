//! The endpoint. It may run inside a rank, so it has no async runtime, and bounds its threads and their time.

use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::{Exposition, Snapshot};

/// Where an endpoint gives its pages, as [`Snapshot::pack`] makes them.
pub const PAGES_PATH: &str = "/pages";

const MOST_CLIENTS: usize = 32;
const MOST_REQUEST_BYTES: usize = 8192;
const PATIENCE: Duration = Duration::from_secs(5);

fn listen(address: &str) -> io::Result<TcpListener> {
    let address = address.trim();
    match address.trim_prefix(':').parse::<u16>() {
        Ok(port) => TcpListener::bind((Ipv4Addr::LOCALHOST, port)),
        Err(_) if address.rsplit_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_ok()) => {
            TcpListener::bind(address)
        }
        Err(_) => Err(io::Error::other("an address is HOST:PORT, or a port up to 65535")),
    }
}

impl Exposition {
    /// Serves `/metrics` from a new thread until the process ends, and returns the address. That is given as
    /// `HOST:PORT`, or as a bare port on loopback. Port 0 takes any that is free.
    pub fn serve(self: &Arc<Self>, address: &str) -> io::Result<SocketAddr> {
        let explain = |cause| io::Error::other(format!("cannot serve metrics at {address:?}: {cause}"));
        let listener = listen(address).map_err(explain)?;
        let (address, exposition) = (listener.local_addr()?, Arc::clone(self));
        std::thread::Builder::new()
            .name("limpid-metrics".into())
            .spawn(move || accept(&listener, &exposition))?;
        Ok(address)
    }
}

fn accept(listener: &TcpListener, exposition: &Arc<Exposition>) {
    let clients = Arc::new(());
    for stream in listener.incoming() {
        match stream {
            Ok(stream) if Arc::strong_count(&clients) <= MOST_CLIENTS => {
                let (exposition, client) = (Arc::clone(exposition), Arc::clone(&clients));
                // Whatever goes wrong is the client's to notice.
                let _ = std::thread::Builder::new().spawn(move || {
                    let _ = answer(stream, &exposition);
                    drop(client);
                });
            }
            Ok(_) => {}
            // Out of file descriptors, most likely; trying again at once would spin.
            Err(_) => std::thread::sleep(Duration::from_millis(100)),
        }
    }
}

fn answer(mut stream: TcpStream, exposition: &Exposition) -> io::Result<()> {
    const TEXT: &str = "text/plain; version=0.0.4; charset=utf-8";
    let (method, target) = request(&mut stream)?;
    let (status, kind, body) = match (method.as_str(), target.split('?').next()) {
        ("GET" | "HEAD", Some("/metrics")) => ("200 OK", TEXT, exposition.text().into_bytes()),
        ("GET" | "HEAD", Some(PAGES_PATH)) => {
            ("200 OK", "application/octet-stream", Snapshot::pack(&exposition.look()))
        }
        ("GET" | "HEAD", _) => ("404 Not Found", TEXT, b"Limpid's metrics are at /metrics\n".into()),
        _ => ("501 Not Implemented", TEXT, Vec::new()),
    };
    let length = body.len();
    let mut reply = format!(
        "HTTP/1.1 {status}\r\nContent-Type: {kind}\r\nContent-Length: {length}\r\nConnection: close\r\n\r\n"
    )
    .into_bytes();
    if method != "HEAD" {
        reply.extend(body);
    }
    let (deadline, mut rest) = (Instant::now() + 4 * PATIENCE, &reply[..]);
    while !rest.is_empty() {
        stream.set_write_timeout(Some(deadline.saturating_duration_since(Instant::now())))?;
        rest = &rest[stream.write(rest)?..];
    }
    Ok(())
}

/// The method and target of the request.
fn request(stream: &mut TcpStream) -> io::Result<(String, String)> {
    let deadline = Instant::now() + PATIENCE;
    let (mut buffer, mut length) = (vec![0; MOST_REQUEST_BYTES], 0);
    loop {
        // A timeout of zero is an error, which ends the connection.
        stream.set_read_timeout(Some(deadline.saturating_duration_since(Instant::now())))?;
        match stream.read(&mut buffer[length..])? {
            0 => return Err(io::ErrorKind::UnexpectedEof.into()),
            read => length += read,
        }
        let mut headers = [httparse::EMPTY_HEADER; 64];
        let mut request = httparse::Request::new(&mut headers);
        if request.parse(&buffer[..length]).map_err(io::Error::other)?.is_complete() {
            return Ok((request.method.unwrap_or_default().into(), request.path.unwrap_or_default().into()));
        }
    }
}
