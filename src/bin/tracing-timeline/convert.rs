//! `convert`: a capture in another format.

use std::fs::{self, File};
use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};

use tracing_timeline::capture::{self, Writer};
use tracing_timeline::record::Sink;

use crate::input::{Ending, Input};
use crate::{Failure, tell};

/// Writes a capture in another format, with every record.
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  tracing-timeline convert app.timeline app.timelinez\n  tracing-timeline convert app.timelinez - --format packets | gzip > app.gz"
)]
pub struct Args {
    /// The capture, or - for standard input
    #[arg(value_name = "IN")]
    input: PathBuf,
    /// The file to write, or - for standard output
    #[arg(value_name = "OUT")]
    output: PathBuf,
    /// The format to write [default: compact for .timelinez, otherwise packets]
    #[arg(long, value_enum, ignore_case = true)]
    format: Option<Format>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    #[value(alias = "timeline")]
    Packets,
    #[value(alias = "timelinez")]
    Compact,
}

pub fn run(args: &Args, stdout: &mut impl Write) -> Result<(), Failure> {
    let (input, output) = (Input(&args.input), args.output.as_path());
    let format = match args.format {
        Some(Format::Packets) => capture::Format::Packets,
        Some(Format::Compact) => capture::Format::Compact,
        None => capture::Format::of_path(output),
    };
    let ending = if output != Path::new("-") {
        to_file(input, output, format)
            .map_err(|error| Failure::input(format!("cannot write {}: {error}", output.display())))?
    } else if io::stdout().is_terminal() {
        return Err(Failure::input("a capture is no text; send standard output to a file or a pipe"));
    } else {
        copy(input, Writer::new(stdout, format))?
    };
    ending.warning.iter().for_each(|warning| tell(warning));
    ending.error.map_or(Ok(()), |error| Err(Failure::input(error)))
}

fn copy(input: Input<'_>, mut writer: Writer<impl Write>) -> io::Result<Ending> {
    let ending = input.each_record(|record| writer.write(record))?;
    writer.flush().map(|()| ending)
}

/// The file appears whole or not at all.
fn to_file(input: Input<'_>, output: &Path, format: capture::Format) -> io::Result<Ending> {
    let real = fs::canonicalize(output).unwrap_or_else(|_| output.to_owned());
    if fs::canonicalize(input.0).is_ok_and(|input| input == real) {
        return Err(io::Error::other("it is the input"));
    }
    if fs::metadata(&real).is_ok_and(|existing| !existing.is_file()) {
        return copy(input, Writer::new(File::create(real)?, format));
    }
    let mut partial = real.clone().into_os_string();
    partial.push(format!(".{}.partial", std::process::id()));
    let written = copy(input, Writer::new(File::create_new(&partial)?, format)).and_then(|ending| {
        if ending.was_read_through {
            fs::rename(&partial, &real).map(|()| ending)
        } else {
            Ok(Ending { error: ending.error.map(|error| format!("{error}; nothing was written")), ..ending })
        }
    });
    let _ = fs::remove_file(&partial);
    written
}
