//! A file that appears whole or not at all.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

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
