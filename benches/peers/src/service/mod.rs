//! The benchmark of an axum service on loopback. The package's README has the method.
//!
//! `service round ITEMS RATE CONTENDER...` measures one round, and prints one JSON line for each contender.

mod app;
mod contender;
mod load;
mod process;
mod round;
mod server;

use std::path::Path;

use contender::Contender;

/// Runs the command that the arguments name.
pub fn main() {
    let args: Vec<String> = std::env::args().skip(1).collect();
    match args.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["round", items, rate, ref names @ ..] if !names.is_empty() => {
            let contenders: Vec<Contender> = names.iter().map(|name| Contender::named(name)).collect();
            round::measure(&contenders, items.parse().expect("item count"), rate.parse().expect("rate"));
        }
        ["--serve", name, folder, collector_port] => {
            server::serve(Contender::named(name), Path::new(folder), collector_port.parse().expect("port"));
        }
        ["--otlp-sink"] => crate::sinks::otlp_sink(),
        _ => {
            eprintln!("usage: service round <items> <requests a second> <contender>...");
            std::process::exit(2);
        }
    }
}
