//! A progress bar on standard error, for work that takes long enough to need one.

use std::io::{self, IsTerminal, Read};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, mpsc};
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};
use tracing_timeline::stats::Escaped;

/// Shorter work shows nothing.
const PATIENCE: Duration = Duration::from_millis(300);

static IS_HIDDEN: AtomicBool = AtomicBool::new(false);
static SHOWN: Mutex<Option<ProgressBar>> = Mutex::new(None);

/// For a command that prints while it reads.
pub fn hide() {
    IS_HIDDEN.store(true, Relaxed);
}

/// Takes the bar off the screen while `print` runs.
pub fn suspend(print: impl FnOnce()) {
    match SHOWN.lock().ok().and_then(|shown| shown.clone()) {
        Some(bar) => bar.suspend(print),
        None => print(),
    }
}

/// Says what `work` waits for if that takes long, and for how long it has.
pub fn wait<T>(label: &'static str, work: impl FnOnce() -> T) -> T {
    if !io::stderr().is_terminal() {
        return work();
    }
    let (working, done) = mpsc::channel::<()>();
    std::thread::scope(|scope| {
        scope.spawn(move || {
            let bar = ProgressBar::no_length().with_style(style("{msg}: {elapsed}")).with_message(label);
            while done.recv_timeout(PATIENCE) == Err(mpsc::RecvTimeoutError::Timeout) {
                bar.tick();
            }
            bar.finish_and_clear();
        });
        // Dropping it ends the thread, even if `work` panics.
        let _working = working;
        work()
    })
}

fn style(template: &str) -> ProgressStyle {
    ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar()).progress_chars("=> ")
}

/// Shows how much of `bytes` has been read, if standard error is a terminal. The bar goes when this is dropped.
pub struct Progress<R> {
    bytes: R,
    label: String,
    read: u64,
    len: Option<u64>,
    /// When the bar is to appear, unless it has or never will.
    due: Option<Instant>,
    bar: Option<ProgressBar>,
}

impl<R> Progress<R> {
    pub fn new(bytes: R, label: impl ToString, len: Option<u64>) -> Self {
        let due = (io::stderr().is_terminal() && !IS_HIDDEN.load(Relaxed)).then(|| Instant::now() + PATIENCE);
        Progress { bytes, label: label.to_string(), read: 0, len, due, bar: None }
    }

    fn show(&mut self) {
        let (bar, template) = match self.len {
            Some(len) => (ProgressBar::new(len), "{msg} [{wide_bar}] {percent:>3}%"),
            None => (ProgressBar::no_length(), "{msg}: {binary_bytes}"),
        };
        self.bar = Some(bar.with_style(style(template)).with_message(Escaped(&self.label).to_string()));
        self.share();
    }

    fn share(&self) {
        if let Ok(mut shown) = SHOWN.lock() {
            shown.clone_from(&self.bar);
        }
    }
}

impl<R: Read> Read for Progress<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        // A compact capture can have millions of spans in one full buffer, which would make the bar jump.
        let room = if self.due.is_some() || self.bar.is_some() { buffer.len().min(32 << 10) } else { buffer.len() };
        let read = self.bytes.read(&mut buffer[..room])?;
        self.read += read as u64;
        if self.due.take_if(|due| *due <= Instant::now()).is_some() {
            self.show();
        }
        self.bar.iter().for_each(|bar| bar.set_position(self.read));
        Ok(read)
    }
}

impl<R> Drop for Progress<R> {
    fn drop(&mut self) {
        if let Some(bar) = self.bar.take() {
            bar.finish_and_clear();
            self.share();
        }
    }
}
