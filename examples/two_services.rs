//! One trace through two processes: a front end asks a back end on loopback for a price, over HTTP.
//!
//! ```sh
//! OTEL_EXPORTER_OTLP_ENDPOINT=http://localhost:4318 cargo run --example two_services --features otlp
//! ```

use std::collections::HashMap;
use std::error::Error;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::{Command, Stdio};

use tracing::{Span, info, instrument};
use tracing_subscriber::prelude::*;
use tracing_timeline::otlp::Config;
use tracing_timeline::{Handle, TraceContext};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

fn main() -> Result<()> {
    let service = if std::env::args().any(|arg| arg == "back") { "back" } else { "front" };
    let otlp = Config::from_env().with_service_name(service);
    let (layer, guard) = tracing_timeline::builder().with_otlp(otlp).with_default_env().build()?;
    tracing_subscriber::registry().with(layer).init();

    if service == "back" {
        let listener = TcpListener::bind("127.0.0.1:0")?;
        println!("{}", listener.local_addr()?);
        serve(&guard, listener.accept()?.0)?;
    } else {
        let mut back = Command::new(std::env::current_exe()?).arg("back").stdout(Stdio::piped()).spawn()?;
        let address = BufReader::new(back.stdout.take().ok_or("no pipe")?).lines().next();
        checkout(&guard, &address.ok_or("the back end did not start")??)?;
        back.wait()?;
    }

    let summary = guard.finish()?;
    eprintln!("{service}: {}", summary.otlp);
    if summary.otlp.is_complete() { Ok(()) } else { Err("the collector did not take everything".into()) }
}

#[instrument(skip(handle), err)]
fn checkout(handle: &Handle, address: &str) -> Result<()> {
    let price = fetch_price(handle, address)?;
    info!(price, "sold");
    println!("trace {:032x}", handle.current_context().ok_or("not recorded")?.trace_id());
    Ok(())
}

#[instrument(skip_all, fields(otel.name = "GET", otel.kind = "client"), err)]
fn fetch_price(handle: &Handle, address: &str) -> Result<u64> {
    let mut request = format!("GET /price HTTP/1.0\r\nhost: {address}\r\n");
    if let Some(context) = handle.current_context() {
        request += &format!("traceparent: {}\r\n", context.traceparent());
        if !context.tracestate().is_empty() {
            request += &format!("tracestate: {}\r\n", context.tracestate());
        }
    }
    let (mut stream, mut response) = (TcpStream::connect(address)?, String::new());
    write!(stream, "{request}\r\n")?;
    stream.read_to_string(&mut response)?;
    Ok(response.lines().last().unwrap_or_default().parse()?)
}

#[instrument(skip_all, fields(otel.name = "GET /price", otel.kind = "server"), err)]
fn serve(handle: &Handle, mut stream: TcpStream) -> Result<()> {
    let head = BufReader::new(&stream).lines().map_while(|line| line.ok().filter(|line| !line.is_empty()));
    let header = |line: String| line.split_once(':').map(|(name, value)| (name.to_lowercase(), value.to_owned()));
    let headers: HashMap<String, String> = head.filter_map(header).collect();

    // A request with no sound `traceparent` starts a trace of its own.
    if let Some(Ok(parent)) = headers.get("traceparent").map(|header| TraceContext::from_traceparent(header)) {
        let state = headers.get("tracestate").map_or("", String::as_str);
        handle.set_parent(Span::current(), &parent.with_tracestate(state))?;
    }
    Ok(write!(stream, "HTTP/1.0 200 OK\r\n\r\n{}", look_up("tea"))?)
}

#[instrument]
fn look_up(item: &str) -> u64 {
    info!(monotonic_counter.lookups = 1);
    item.len() as u64 * 100
}
