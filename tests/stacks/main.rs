//! Stack samples of real threads. Each test runs in a process of its own, since signals belong to the process.
//!
//! Work is measured in the thread's CPU time, as the timers are, so the number of samples does not depend on the load.
#![cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64"), not(tracing_timeline_portable)))]
#![allow(unsafe_code)]

#[path = "../support/mod.rs"]
mod support;

mod callers;
#[cfg(feature = "cli")]
mod captures;
// musl has no `makecontext`.
#[cfg(target_env = "gnu")]
mod coroutines;
// A statically linked program cannot load libraries.
#[cfg(not(target_feature = "crt-static"))]
mod libraries;
mod processes;
mod samples;
mod signals;
mod threads;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use support::{Way, ms};
use tracing::Dispatch;
use tracing_timeline::capture::Reader;
use tracing_timeline::record::{Extension, Record, ThreadId};
use tracing_timeline::{Builder, Guard};

/// The fastest rate, which gives a sample at each tick of the kernel.
const HERTZ: u32 = 1000;
/// Six ticks of the slowest kernel.
const ENOUGH: Duration = Duration::from_millis(60);
/// How long a thread works between two looks at its CPU time, which is more than a tick.
///
/// A look lets the scheduler preempt it between two ticks. On a busy machine it could then miss every tick, and so every
/// sample.
const STRETCH: Duration = Duration::from_millis(12);

/// Returns a command for a tool such as `gcc`, in its version for the processor that this program was built for.
fn tool(name: &str) -> Command {
    Command::new(std::env::var("TEST_TOOL_PREFIX").unwrap_or_default() + name)
}

fn cpu_time() -> Duration {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the call only writes to `time`.
    unsafe { libc::clock_gettime(libc::CLOCK_THREAD_CPUTIME_ID, &mut time) };
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}

/// Calls `step` until the thread has used this much more CPU time.
fn repeat_for(time: Duration, mut step: impl FnMut()) {
    let end = cpu_time() + time;
    while cpu_time() < end {
        let start = Instant::now();
        while start.elapsed() < STRETCH.min(time) {
            step();
        }
    }
}

/// Uses enough CPU time to be sampled, nearly all of it with this function as the leaf.
#[inline(never)]
fn burn() {
    let end = cpu_time() + ENOUGH;
    while cpu_time() < end {
        // This takes about a `STRETCH`, and needs no stack to tell the time.
        let mut left = 20_000_000_u64;
        while left > 0 {
            left -= 1;
            // SAFETY: it is empty. It keeps the loop at every level of optimisation, and unlike `black_box` is no call.
            unsafe { std::arch::asm!("", options(nostack)) };
        }
    }
}

/// A recorder that samples stacks.
struct Sampling {
    guard: Guard,
    dispatch: Dispatch,
    notices: Arc<Mutex<Vec<String>>>,
    path: PathBuf,
    folder: tempfile::TempDir,
}

impl Sampling {
    /// Installs a recorder as the global subscriber.
    fn start() -> Sampling {
        Sampling::new(Way::Subscriber, |builder| builder).install()
    }

    fn new(way: Way, options: impl FnOnce(Builder) -> Builder) -> Sampling {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join(format!("test.{}", way.extension()));
        let notices = Arc::<Mutex<Vec<String>>>::default();
        let listener = notices.clone();
        let builder = tracing_timeline::builder()
            .with_file(&path)
            .with_stack_samples(HERTZ)
            .with_flush_timeout(ms(100_000))
            .with_notices(move |notice| listener.lock().unwrap().push(notice.to_owned()));
        let (dispatch, guard) = way.build(options(builder));
        Sampling { guard, dispatch, notices, path, folder }
    }

    fn install(self) -> Sampling {
        tracing::dispatcher::set_global_default(self.dispatch.clone()).unwrap();
        self
    }

    fn finish(self) -> Finished {
        self.guard.finish().unwrap();
        let notices = self.notices.lock().unwrap().clone();
        Finished { samples: read_samples(&self.path), notices, path: self.path, folder: self.folder }
    }
}

struct Finished {
    samples: Vec<Sample>,
    notices: Vec<String>,
    path: PathBuf,
    #[cfg_attr(not(feature = "cli"), expect(dead_code, reason = "it keeps the capture"))]
    folder: tempfile::TempDir,
}

impl Finished {
    /// Returns the samples that have a frame which ends with `function`. There must be some.
    #[track_caller]
    fn with(&self, function: &str) -> Vec<&Sample> {
        let samples: Vec<&Sample> = self.samples.iter().filter(|sample| sample.has(function)).collect();
        assert!(!samples.is_empty(), "no sample has {function}: {:#?} {:?}", self.samples, self.notices);
        samples
    }

    /// Checks that there are samples in `function`, and that all of them belong to `span`.
    #[track_caller]
    fn assert_found(&self, function: &str, span: Option<&str>) {
        for sample in self.with(function) {
            assert_eq!(sample.span.as_deref(), span, "{sample:#?}");
        }
    }

    #[track_caller]
    fn assert_one_notice(&self, part: &str) {
        assert!(matches!(&self.notices[..], [notice] if notice.contains(part)), "{:?}", self.notices);
    }
}

#[derive(Clone, Debug, PartialEq)]
struct Sample {
    thread: ThreadId,
    span: Option<String>,
    weight: Duration,
    frames: Vec<String>,
}

impl Sample {
    fn has(&self, function: &str) -> bool {
        self.frames.iter().any(|frame| frame.ends_with(function))
    }

    /// Returns `true` if the stack goes back to the start of a thread that is not the main one.
    fn is_whole(&self) -> bool {
        if cfg!(target_env = "musl") {
            // musl has no unwind tables, so the caller of its function that starts a thread cannot be found.
            self.frames.starts_with(&["[unknown]", "start"].map(String::from))
        } else {
            self.frames[0].ends_with("[libc.so.6]") || self.frames[0].contains("clone")
        }
    }
}

/// Reads the samples of a capture, and checks that each comes while its call is open, and in its thread's order.
fn read_samples(path: &Path) -> Vec<Sample> {
    let mut sections = HashMap::new();
    let mut open_calls = HashMap::new();
    let mut latest = HashMap::new();
    let mut samples = Vec::new();
    let summary = Reader::open(path).unwrap().read_with(|record| {
        let mut timed_thread = None;
        match *record {
            Record::Section(section) => {
                sections.insert(section.id, section.callsite.name.clone());
            }
            Record::Begin { call, section, thread, entered, .. } => {
                open_calls.insert(call, section);
                timed_thread = entered.then_some(thread);
            }
            Record::End { call, thread, exits, .. } => {
                open_calls.remove(&call);
                timed_thread = exits.then_some(thread);
            }
            Record::Enter { thread, .. } | Record::Exit { thread, .. } => timed_thread = Some(thread),
            Record::Extension(Extension::StackSample(sample)) => {
                let span = sample.call.map(|call| sections[&open_calls[&call]].clone());
                samples.push(Sample {
                    thread: sample.thread,
                    span,
                    weight: sample.weight,
                    frames: sample.frames.clone(),
                });
                timed_thread = Some(sample.thread);
            }
            _ => {}
        }
        if let Some(thread) = timed_thread {
            let previous = latest.insert(thread, record.time());
            assert!(previous.flatten() <= record.time(), "{record:?} comes after {previous:?}");
        }
        std::io::Result::Ok(())
    });
    summary.unwrap().into_result().unwrap();
    samples
}

/// Returns the real-time signals that have a handler.
fn handled_signals() -> Vec<i32> {
    let has_handler = |&signal: &i32| {
        // SAFETY: all zeros is a valid `sigaction`, and the call only writes to it.
        unsafe {
            let mut action: libc::sigaction = std::mem::zeroed();
            libc::sigaction(signal, std::ptr::null(), &mut action);
            ![libc::SIG_DFL, libc::SIG_IGN].contains(&action.sa_sigaction)
        }
    };
    (libc::SIGRTMIN()..=libc::SIGRTMAX()).filter(has_handler).collect()
}

/// Blocks or unblocks a signal on this thread.
fn mask(how: i32, signal: i32) {
    // SAFETY: all zeros is a valid `sigset_t`, and only this thread's mask changes.
    unsafe {
        let mut set = std::mem::zeroed();
        libc::sigaddset(&mut set, signal);
        assert_eq!(libc::pthread_sigmask(how, &set, std::ptr::null_mut()), 0);
    }
}
