//! `export`: a capture to an OpenTelemetry collector.

use std::io::Write;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use tracing_timeline::otlp::{self, Config, Exporter, Sampler, Temporality};
use tracing_timeline::record::{Record, Sink, Timestamp};

use crate::input::Input;
use crate::select::time;
use crate::{Failure, progress, tell};

const EXAMPLES: &str = "\
Examples:
  tracing-timeline export app.timelinez --service-name checkout
  tracing-timeline export app.timelinez --endpoint https://collector:4317 --protocol grpc --ratio 0 --keep-slow 500ms";

/// Small, so that the progress of reading is that of sending.
const QUEUE_BUDGET: usize = 4 << 20;

/// Sends a capture to an OpenTelemetry collector, with its original times.
///
/// The OTEL_* variables count as they do in a program, and the flags override them.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The capture, the rotated files of one run or their folder, or - for standard input
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// The collector [default: http://localhost:4318, or port 4317 for gRPC]
    #[arg(long, value_name = "URL")]
    endpoint: Option<String>,
    /// How requests travel [default: http]
    #[arg(long, value_enum, ignore_case = true)]
    protocol: Option<Protocol>,
    /// A header for every request. OTEL_EXPORTER_OTLP_HEADERS keeps a secret out of the list of processes
    #[arg(long, value_name = "NAME=VALUE")]
    header: Vec<String>,
    /// Compress the requests
    #[arg(long)]
    gzip: bool,
    /// The service's name [default: unknown_service, and the recorded executable's name]
    #[arg(long, value_name = "NAME")]
    service_name: Option<String>,
    /// Send one signal alone
    #[arg(long, value_enum, value_name = "SIGNAL", ignore_case = true)]
    only: Option<Signal>,
    /// Send this share of the traces, from 0 to 1, where no remote parent has decided
    #[arg(long, value_parser = ratio)]
    ratio: Option<f64>,
    /// Also send the traces whose local root is slower than this, such as 500ms
    #[arg(long, value_name = "TIME", value_parser = time)]
    keep_slow: Option<Duration>,
    /// Also send the traces that hold an error
    #[arg(long)]
    keep_errors: bool,
    /// Send metrics as deltas
    #[arg(long)]
    delta: bool,
    /// For how long a request that fails is tried again
    #[arg(long, value_name = "TIME", value_parser = time, default_value = "10s")]
    retry_limit: Duration,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Protocol {
    #[value(alias = "http/protobuf")]
    Http,
    Grpc,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Signal {
    #[value(alias = "spans")]
    Traces,
    Metrics,
}

fn ratio(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|ratio| (0.0..=1.0).contains(ratio)).ok_or("write a number from 0 to 1, such as 0.25")
}

fn config(args: &Args) -> Result<Config, Failure> {
    fn with<T>(config: Config, value: Option<T>, set: impl Fn(Config, T) -> Config) -> Config {
        value.into_iter().fold(config, set)
    }
    let mut config = Config::from_env().with_queue_budget(QUEUE_BUDGET).with_retry_limit(args.retry_limit);
    for header in &args.header {
        // Not checked by the parser of arguments, which would repeat the secret.
        let (name, value) =
            header.split_once(['=', ':']).ok_or_else(|| Failure::input("--header: write NAME=VALUE"))?;
        config = config.with_header(name, value);
    }
    let protocol = args.protocol.map(|protocol| match protocol {
        Protocol::Http => otlp::Protocol::HttpProtobuf,
        Protocol::Grpc => otlp::Protocol::Grpc,
    });
    config = with(config, protocol, Config::with_protocol);
    config = with(config, args.endpoint.as_ref(), Config::with_endpoint);
    config = with(config, args.gzip.then_some(true), Config::with_gzip);
    config = with(config, args.service_name.as_ref(), Config::with_service_name);
    config = with(config, args.only.map(|only| only == Signal::Traces), Config::with_traces);
    config = with(config, args.only.map(|only| only == Signal::Metrics), Config::with_metrics);
    config = with(config, args.ratio.map(|ratio| Sampler::ratio(ratio).with_parent_based(true)), Config::with_sampler);
    config = with(config, args.keep_slow, Config::with_keep_slow).with_keep_errors(args.keep_errors);
    Ok(with(config, args.delta.then_some(Temporality::Delta), Config::with_temporality))
}

fn clock_time(time: Timestamp) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_nanos(time.as_nanos())
}

pub fn run(args: &Args, out: &mut impl Write) -> Result<(), Failure> {
    let files = crate::files::one_run(&args.files)?;
    let (input, config) = (Input(&files), config(args)?);
    if !config.is_enabled() {
        return Err(Failure::input(
            "nothing is to be sent: OTEL_SDK_DISABLED is true, or both OTEL_*_EXPORTER are none",
        ));
    }
    // An option's error names its method, and each has a flag of that name.
    let refused = |error: tracing_timeline::Error| match error.to_string() {
        message if message.starts_with("with_") => Failure::input(message.replacen("with_", "--", 1)),
        message => Failure::input(message),
    };
    let (mut exporter, mut lost) = (Exporter::for_replay(config).map_err(refused)?, 0);
    let mut is_moved = false;
    let ending = input.each_record(|record| {
        match *record {
            Record::Lost { total, .. } => lost = total,
            // Arm NN's own captures do not say when they were made, and backends drop what is dated 1970.
            Record::Process(process) if process.start_time == clock_time(process.start) => {
                let mut process = process.clone();
                (process.start_time, is_moved) = (SystemTime::now(), true);
                return exporter.write(&Record::Process(&process));
            }
            _ => {}
        }
        exporter.write(record)
    })?;
    let delivery = progress::wait("waiting for the collector", || exporter.finish());

    ending.warning.iter().for_each(|warning| tell(warning));
    if is_moved {
        tell(&input.error("it has no time of day, so it was sent as if it started now"));
    }
    if lost > 0 {
        tell(&input.error(format_args!("{lost} records were lost when it was made, so some spans are missing")));
    }
    let mut errors: Vec<String> = ending.error.into_iter().collect();
    for (counts, items) in [(&delivery.spans, "spans"), (&delivery.points, "metric points")] {
        errors.extend((counts.missing() > 0).then(|| format!("not all {items} were accepted: {counts}")));
    }
    let (spans, points) = (delivery.spans.accepted, delivery.points.accepted);
    let told = match errors.is_empty() || spans + points > 0 {
        true => writeln!(out, "{spans} spans and {points} metric points were accepted"),
        false => Ok(()),
    };
    if errors.is_empty() { Ok(told?) } else { Err(Failure::Input(errors)) }
}
