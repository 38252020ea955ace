//! The load generator: one thread that sends HTTP/1.1 requests over connections that stay open.
//!
//! It never sleeps. So it sends on time, and the server does not pay for waking it.

use std::collections::VecDeque;
use std::io::{ErrorKind, Read, Write};
use std::net::SocketAddr;
use std::time::{Duration, Instant};

use mio::net::TcpStream;
use mio::{Events, Interest, Poll, Token};

const CONNECTIONS: usize = 64;
/// The requests name this many customers in turn, so that the spans' fields vary as real ones do.
const CUSTOMERS: u64 = 1000;
const RESPONSE_TIMEOUT: Duration = Duration::from_secs(30);

struct Connection {
    stream: TcpStream,
    /// The part of the response that has arrived.
    received: Vec<u8>,
    /// When the request in flight was due to be sent.
    due: Option<Instant>,
}

impl Connection {
    /// Reads what has arrived. Returns `true` if that completes the response, and panics unless it is a success.
    fn receive(&mut self, buffer: &mut [u8]) -> bool {
        loop {
            match self.stream.read(buffer) {
                Ok(0) => panic!("the server has closed a connection"),
                Ok(length) => self.received.extend_from_slice(&buffer[..length]),
                Err(error) if error.kind() == ErrorKind::WouldBlock => return false,
                Err(error) => panic!("cannot read a response: {error}"),
            }
            if response_length(&self.received) == Some(self.received.len()) {
                self.received.clear();
                return true;
            }
        }
    }
}

/// Returns the length of a response with its body, or `None` if its head is incomplete.
fn response_length(bytes: &[u8]) -> Option<usize> {
    let mut headers = [httparse::EMPTY_HEADER; 8];
    let mut response = httparse::Response::new(&mut headers);
    let httparse::Status::Complete(head) = response.parse(bytes).unwrap() else { return None };
    assert_eq!(response.code, Some(200), "{}", String::from_utf8_lossy(bytes));
    let length = response.headers.iter().find(|header| header.name == "content-length").expect("no content-length");
    let body: usize = str::from_utf8(length.value).unwrap().parse().unwrap();
    Some(head + body)
}

/// The result of keeping every connection busy.
pub struct Saturation {
    pub requests: u64,
    pub elapsed: Duration,
    /// The time in which the generator had work to do.
    pub generator_busy: Duration,
}

/// The result of sending at a fixed rate. Times start when a request was due, so a stall counts for every request that
/// it delays.
pub struct FixedRate {
    /// For each request, the time until its response was complete.
    pub latencies: Vec<Duration>,
    /// For each request, the time until the generator saw that it was due.
    pub generator_delays: Vec<Duration>,
}

pub struct Generator {
    poll: Poll,
    events: Events,
    connections: Vec<Connection>,
    /// The connections that have no request in flight, the longest idle first.
    idle: VecDeque<usize>,
    requests: Vec<Vec<u8>>,
    buffer: Vec<u8>,
    sent: u64,
}

impl Generator {
    /// Connects to a server, to which it will post `body`.
    pub fn connect(address: SocketAddr, body: &str) -> Generator {
        let poll = Poll::new().unwrap();
        let connect = |index| {
            let stream = std::net::TcpStream::connect(address).unwrap();
            stream.set_nodelay(true).unwrap();
            stream.set_nonblocking(true).unwrap();
            let mut stream = TcpStream::from_std(stream);
            poll.registry().register(&mut stream, Token(index), Interest::READABLE).unwrap();
            Connection { stream, received: Vec::new(), due: None }
        };
        let connections = (0..CONNECTIONS).map(connect).collect();
        let headers = format!("host: {address}\r\ncontent-type: application/json\r\ncontent-length: {}", body.len());
        let request = |customer| format!("POST /customers/{customer}/quotes HTTP/1.1\r\n{headers}\r\n\r\n{body}");
        Generator {
            poll,
            events: Events::with_capacity(CONNECTIONS),
            connections,
            idle: (0..CONNECTIONS).collect(),
            requests: (0..CUSTOMERS).map(|customer| request(customer).into_bytes()).collect(),
            buffer: vec![0; 64 << 10],
            sent: 0,
        }
    }

    /// Returns the number of requests so far. All have been answered.
    pub fn requests(&self) -> u64 {
        self.sent
    }

    /// Sends a new request as soon as one is answered, for this long, and then waits for the last answers.
    pub fn saturate(&mut self, duration: Duration) -> Saturation {
        let sent_before = self.sent;
        let mut generator_busy = Duration::ZERO;
        let start = Instant::now();
        let mut now = start;
        while now < start + duration || self.is_waiting() {
            let mut had_work = false;
            self.receive(|_| had_work = true);
            while now < start + duration && !self.idle.is_empty() {
                self.send(now);
            }
            let pass_start = std::mem::replace(&mut now, Instant::now());
            if had_work {
                generator_busy += now - pass_start;
            }
            assert!(now < start + duration + RESPONSE_TIMEOUT, "the server does not answer");
        }
        Saturation { requests: self.sent - sent_before, elapsed: now - start, generator_busy }
    }

    /// Sends `rate` evenly spaced requests a second, for this long, however fast the server answers.
    ///
    /// A request that finds no idle connection waits for one, and that counts towards its latency.
    pub fn send_at_rate(&mut self, rate: u32, duration: Duration) -> FixedRate {
        let interval = Duration::from_secs(1) / rate;
        let mut result = FixedRate { latencies: Vec::new(), generator_delays: Vec::new() };
        let mut backlog = VecDeque::new();
        let mut next_due = Instant::now();
        let end = next_due + duration;
        while next_due < end || !backlog.is_empty() || self.is_waiting() {
            let now = Instant::now();
            while next_due <= now && next_due < end {
                result.generator_delays.push(now - next_due);
                backlog.push_back(next_due);
                next_due += interval;
            }
            while !self.idle.is_empty()
                && let Some(due) = backlog.pop_front()
            {
                self.send(due);
            }
            self.receive(|due| result.latencies.push(due.elapsed()));
            assert!(now < end + RESPONSE_TIMEOUT, "the server does not answer");
        }
        result
    }

    fn is_waiting(&self) -> bool {
        self.idle.len() < CONNECTIONS
    }

    fn send(&mut self, due: Instant) {
        let index = self.idle.pop_front().expect("no connection is idle");
        let connection = &mut self.connections[index];
        let request = &self.requests[(self.sent % CUSTOMERS) as usize];
        connection.stream.write_all(request).expect("the request does not fit into the socket's buffer");
        connection.due = Some(due);
        self.sent += 1;
    }

    /// Reads the responses that have arrived, and calls `on_response` with the time at which each request was due.
    fn receive(&mut self, mut on_response: impl FnMut(Instant)) {
        self.poll.poll(&mut self.events, Some(Duration::ZERO)).unwrap();
        for event in &self.events {
            let Token(index) = event.token();
            let connection = &mut self.connections[index];
            if connection.receive(&mut self.buffer) {
                on_response(connection.due.take().expect("a response has no request"));
                self.idle.push_back(index);
            }
        }
    }
}
