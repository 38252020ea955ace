//! Opening the capture file.

use std::fs::{File, TryLockError};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use crate::Error;
use crate::capture::{Format, Writer};
use crate::recorder::Output;

pub(super) fn create(pattern: &Path) -> Result<Output, Error> {
    let path = expand(pattern, std::process::id(), SystemTime::now());
    let failed = |error| Error::Create { path: path.clone(), error };
    let file = File::options().write(true).create(true).truncate(false).open(&path).map_err(failed)?;
    // A pipe or a device can be neither locked nor emptied.
    if file.metadata().map_err(failed)?.is_file() {
        // Locked first, so that a second process does not empty the first one's capture. Not every file system can.
        if let Err(TryLockError::WouldBlock) = file.try_lock() {
            return Err(Error::InUse { path });
        }
        file.set_len(0).map_err(failed)?;
    }
    Ok(Output::new(path.display(), Writer::new(file, Format::of_path(&path))))
}

fn expand(pattern: &Path, pid: u32, now: SystemTime) -> PathBuf {
    let time =
        || humantime::format_rfc3339_seconds(now.max(SystemTime::UNIX_EPOCH)).to_string().replace(['-', ':'], "");
    let expand = |text: &str| text.replace("{pid}", &pid.to_string()).replace("{time}", &time()).into();
    pattern
        .to_str()
        .map_or_else(|| pattern.iter().map(|part| part.to_str().map_or(part.into(), expand)).collect(), expand)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_pid_and_the_time_expand() {
        let now = SystemTime::UNIX_EPOCH + std::time::Duration::from_secs(1_800_000_000);
        assert_eq!(
            expand(Path::new("{pid}/a-{time}-{x}.timeline"), 7, now),
            Path::new("7/a-20270115T080000Z-{x}.timeline")
        );
    }
}
