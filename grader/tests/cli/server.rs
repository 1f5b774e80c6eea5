//! A small HTTP server on this machine, to stand for a tracker or a hub.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};

pub struct Server {
    pub port: u16,
    requests: Arc<Mutex<Vec<String>>>,
}

impl Server {
    /// `answer` gets a request's first line and its headers, and returns the whole response.
    pub fn start(answer: impl Fn(&str) -> String + Send + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = Self { port: listener.local_addr().unwrap().port(), requests: Arc::default() };
        let requests = server.requests.clone();
        std::thread::spawn(move || {
            for mut connection in listener.incoming().map(Result::unwrap) {
                let mut reader = BufReader::new(&connection);
                let lines = reader.by_ref().lines().map_while(Result::ok);
                let head = Vec::from_iter(lines.take_while(|line| !line.is_empty())).join("\n");
                let lower = head.to_lowercase();
                let length = lower.lines().find_map(|it| it.strip_prefix("content-length: "));
                let _ = reader.read_exact(&mut vec![0; length.map_or(0, |it| it.parse().unwrap())]);
                requests.lock().unwrap().push(head.clone());
                let _ = connection.write_all(answer(&head).as_bytes());
            }
        });
        server
    }

    pub fn that_takes_anything() -> Self {
        Self::start(|_| response("200 OK", "", "{}"))
    }

    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}", self.port)
    }

    /// One for each connection, even if nothing was sent on it.
    pub fn requests(&self) -> Vec<String> {
        self.requests.lock().unwrap().clone()
    }
}

/// Each of `headers` ends with `\r\n`.
pub fn response(status: &str, headers: &str, body: &str) -> String {
    let length = body.len();
    format!(
        "HTTP/1.1 {status}\r\n{headers}Connection: close\r\nContent-Length: {length}\r\n\r\n{body}"
    )
}
