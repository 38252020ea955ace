//! What the process has used.
#![allow(unsafe_code)]

use std::time::Duration;

/// The CPU time of all threads, and the resident bytes. `None` where the system does not tell.
#[cfg(target_os = "linux")]
pub(crate) fn usage() -> Option<(Duration, u64)> {
    use std::io::Read;
    let mut text = [0; 128];
    let len = std::fs::File::open("/proc/self/statm").and_then(|mut file| file.read(&mut text)).ok()?;
    let pages: u64 = str::from_utf8(&text[..len]).ok()?.split(' ').nth(1)?.parse().ok()?;
    // SAFETY: `sysconf` only reads its argument.
    let page = u64::try_from(unsafe { libc::sysconf(libc::_SC_PAGESIZE) }).ok()?;
    Some((Duration::from_nanos(super::system::read_clock(libc::CLOCK_PROCESS_CPUTIME_ID)), pages.saturating_mul(page)))
}

#[cfg(not(target_os = "linux"))]
pub(crate) fn usage() -> Option<(Duration, u64)> {
    None
}

pub(crate) const HAS_USAGE: bool = cfg!(target_os = "linux");
