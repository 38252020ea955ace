//! `listen`: the server that programs connect to.

mod board;
mod screen;

use std::io::Write;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use board::Board;
use screen::Screen;
use tracing_timeline::live::Address;
use tracing_timeline::live::server::Server;
use tracing_timeline::stats::Escaped;

use crate::Failure;
use crate::report::Sort;

const EXAMPLES: &str = "\
Examples:
  tracing-timeline listen                    # then run a program with TRACING_TIMELINE_LIVE=1
  tracing-timeline listen gatord -o captures # for Arm NN
  tracing-timeline listen 9000 --exit-after 1";

/// How soon a signal is seen.
const TICK: Duration = Duration::from_millis(50);

/// Shows where the time goes in running programs, and saves their captures. Ctrl-C ends it.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// `local` (a Unix socket for this user alone), `gatord` (where Arm NN connects), the path of a Unix socket, a port
    /// on loopback, or HOST:PORT. TCP and `gatord` are open to anyone who can reach them
    #[arg(default_value = "local")]
    address: Address,
    /// The folder to save the captures in, as NAME-PID.timeline
    #[arg(short, long, value_name = "FOLDER", default_value = ".")]
    output: PathBuf,
    /// Save no captures
    #[arg(long, conflicts_with = "output")]
    no_save: bool,
    /// End once N programs have connected and ended
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    exit_after: Option<u64>,
    /// How often to refresh the table
    #[arg(long, value_name = "TIME", default_value = "1s", value_parser = period)]
    refresh: Duration,
    /// What to sort the sections by
    #[arg(long, value_enum, value_name = "KEY", default_value = "self", ignore_case = true)]
    sort: Sort,
    /// Show only the first N sections, or all with 0 [default: one screen]
    #[arg(long, value_name = "N")]
    top: Option<usize>,
    /// Show only the sections with this text in `target::name[group]`, in any case
    #[arg(long, value_name = "TEXT")]
    filter: Option<String>,
    /// How often programs are asked to sample their counters [default: 100ms]
    #[arg(long, value_name = "TIME", value_parser = period)]
    counter_period: Option<Duration>,
    /// How many programs may be connected at once [default: 64]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..))]
    max_connections: Option<u16>,
}

fn period(text: &str) -> Result<Duration, String> {
    let range = Duration::from_millis(1)..=Duration::from_secs(3600);
    let period = humantime::parse_duration(text).ok().filter(|period| range.contains(period));
    period.ok_or_else(|| "write a time from 1ms to 1h, such as 250ms".to_owned())
}

fn start(args: &Args) -> Result<Server, Failure> {
    let mut builder = Server::builder();
    if !args.no_save {
        builder = builder.with_folder(&args.output);
    }
    if let Some(period) = args.counter_period {
        builder = builder.with_counter_period(period);
    }
    if let Some(most) = args.max_connections {
        builder = builder.with_max_connections(most.into());
    }
    builder.listen(&args.address).map_err(Failure::input)
}

pub fn run(args: &Args, out: &mut impl Write) -> Result<(), Failure> {
    static IS_INTERRUPTED: AtomicBool = AtomicBool::new(false);
    let interrupt = || {
        // The second time, the first has not worked: the output is probably blocked.
        if IS_INTERRUPTED.swap(true, Relaxed) {
            std::process::exit(130);
        }
    };
    ctrlc::set_handler(interrupt).map_err(|error| Failure::input(format!("cannot handle Ctrl-C: {error}")))?;
    let server = start(args)?;
    let mut board = Board::default();
    let mut screen = Screen::open(out, args, format!("Listening on {}", Escaped(server.address())))?;

    let mut due = Instant::now();
    while !IS_INTERRUPTED.load(Relaxed) && args.exit_after.is_none_or(|programs| board.ended < programs) {
        if Instant::now() >= due {
            board.update(server.programs());
            screen.refresh(&board)?;
            due = Instant::now() + args.refresh;
        }
        if let Some(update) = server.next_update(due.saturating_duration_since(Instant::now()).min(TICK)) {
            screen.announce(board.take(update))?;
        }
    }
    for update in server.stop() {
        screen.announce(board.take(update))?;
    }
    screen.close(&board)?;
    match board.unsaved {
        0 => Ok(()),
        count => Err(Failure::input(format!("{count} capture(s) could not be saved whole"))),
    }
}
