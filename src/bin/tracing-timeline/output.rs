//! A file that appears whole or not at all, and never in place of the input.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use tracing_timeline::capture::RunFiles;

use crate::passes::Passes;
use crate::{Failure, tell};

/// As after SIGINT.
const INTERRUPTED: i32 = 130;

/// Lets `write` turn the records into the file `output`, or into standard output if that is `-`.
pub fn convert(
    mut passes: Passes<'_>,
    output: &Path,
    stdout: &mut dyn Write,
    write: impl FnOnce(&mut Passes<'_>, &mut dyn Write) -> io::Result<()>,
) -> Result<(), Failure> {
    let written = if output == Path::new("-") {
        write(&mut passes, stdout).map_err(Failure::Output)
    } else {
        to_file(&mut passes, output, write)
            .map_err(|error| Failure::input(format!("cannot write {}: {error}", output.display())))
    };
    passes.check(written)?;
    passes.ending.warning.iter().for_each(|warning| tell(warning));
    passes.finish()
}

/// Refuses an `output` that is among the captures `given`, even if it is not one of those `read`, or that is another
/// rotated file or dump of their run: the last of `app.*.timelinez`, when OUT was forgotten.
pub fn spare_the_run(given: &[PathBuf], read: &[PathBuf], output: &Path) -> Result<(), Failure> {
    let Some(real) = fs::canonicalize(output).ok().filter(|_| output != Path::new("-")) else { return Ok(()) };
    let refuse = |cause| Err(Failure::input(format!("cannot write {}: {cause}", output.display())));
    let runs = crate::files::runs(given)?;
    if runs.iter().flat_map(RunFiles::paths).any(|path| fs::canonicalize(path).is_ok_and(|path| path == real)) {
        return refuse("it is the input");
    }
    let process = |path: &Path| RunFiles::group([path]).first()?.process().cloned();
    match (process(&real), read.first().and_then(|first| process(first))) {
        // An earlier copy of this input has the input's own part.
        (Some(old), Some(input)) if old.run == input.run && old.part.is_some() && old.part != input.part => {
            refuse("it holds another part of the input's run; name a new file to write, or remove it first")
        }
        _ => Ok(()),
    }
}

fn to_file(
    passes: &mut Passes<'_>,
    output: &Path,
    write: impl FnOnce(&mut Passes<'_>, &mut dyn Write) -> io::Result<()>,
) -> io::Result<()> {
    let input = passes.input;
    let real = fs::canonicalize(output).unwrap_or_else(|_| output.to_owned());
    let is_it = |path: &Path| fs::canonicalize(path).is_ok_and(|input| input == real);
    if input.0.iter().any(|path| is_it(path)) || (input.is_stdin() && is_it(Path::new("/dev/stdin"))) {
        return Err(io::Error::other("it is the input"));
    }
    if fs::metadata(&real).is_ok_and(|existing| !existing.is_file()) {
        return write(passes, &mut File::create(real)?);
    }
    let mut partial = real.clone().into_os_string();
    partial.push(format!(".{}.partial", std::process::id()));
    remove_on_signal(partial.clone().into());
    let mut file = File::create_new(&partial)?;
    let written = write(passes, &mut file).and_then(|()| {
        drop(file);
        if passes.ending.was_read_through {
            return fs::rename(&partial, &real);
        }
        passes.ending.error.iter_mut().for_each(|error| error.push_str("; nothing was written"));
        Ok(())
    });
    let _ = fs::remove_file(&partial);
    written
}

fn remove_on_signal(path: PathBuf) {
    // If it fails, a signal leaves a file whose name says what it is.
    let _ = ctrlc::set_handler(move || {
        let _ = fs::remove_file(&path);
        std::process::exit(INTERRUPTED);
    });
}
