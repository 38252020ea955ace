//! Runs tests in a process of their own, since a process has only one global subscriber.
//!
//! The test program starts itself again for that one test. The test's body asks [`is_child`] which side it is on.

use std::ffi::OsString;
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

/// The variable that is set in the child.
const CHILD_VARIABLE: &str = "TEST_IN_OWN_PROCESS";
/// The variable that names the emulator, if the test program is built for another processor.
const EMULATOR_VARIABLE: &str = "TEST_EMULATOR";
/// The child prints this at its end. A name that matches no test would otherwise pass.
const BODY_HAS_RUN: &str = "the test's body has run";
/// Long enough for any load, so that only a hang reaches it.
const DEADLINE: Duration = Duration::from_secs(120);
/// The variable that gives a slow emulator a longer deadline, in seconds.
const DEADLINE_VARIABLE: &str = "TEST_DEADLINE";
const POLL_INTERVAL: Duration = Duration::from_millis(2);

/// Returns `true` in a process that was started by [`child`].
pub fn is_child() -> bool {
    std::env::var_os(CHILD_VARIABLE).is_some()
}

/// Returns a command that runs the one test at `path`, which starts with the crate's name.
pub fn child(path: &str) -> Command {
    child_under(&[], path)
}

/// Like [`child`], but the test program is an argument of `wrapper`, such as `["unshare", "--pid", "--fork"]`.
pub fn child_under(wrapper: &[&str], path: &str) -> Command {
    child_from(wrapper, &std::env::current_exe().unwrap(), path)
}

/// Like [`child_under`], but it runs `program`, which is a copy of the test program.
pub fn child_from(wrapper: &[&str], program: &Path, path: &str) -> Command {
    let mut words: Vec<OsString> = wrapper.iter().map(OsString::from).collect();
    words.extend(std::env::var_os(EMULATOR_VARIABLE));
    words.push(program.into());
    let mut command = Command::new(&words[0]);
    command.args(&words[1..]);
    let (_crate_name, test) = path.split_once("::").unwrap();
    command.args(["--exact", test, "--nocapture"]).env(CHILD_VARIABLE, "1");
    with_default_signals(&mut command);
    command
}

/// Makes the command start with no signal ignored or blocked.
///
/// Both are inherited: a shell's background job ignores SIGINT and SIGQUIT, and `nohup` ignores SIGHUP.
#[allow(unsafe_code)]
pub fn with_default_signals(command: &mut Command) -> &mut Command {
    #[cfg(unix)]
    {
        const STANDARD_SIGNALS: std::ops::RangeInclusive<i32> = 1..=31;
        let reset = || {
            // SAFETY: the set is valid, and the calls change only the new process. They fail for SIGKILL and SIGSTOP.
            unsafe {
                for signal in STANDARD_SIGNALS {
                    libc::signal(signal, libc::SIG_DFL);
                }
                let mut no_signals = std::mem::zeroed();
                libc::sigemptyset(&mut no_signals);
                libc::sigprocmask(libc::SIG_SETMASK, &no_signals, std::ptr::null_mut());
            }
            Ok(())
        };
        // SAFETY: `reset` calls only functions that are allowed between `fork` and `exec`.
        unsafe { std::os::unix::process::CommandExt::pre_exec(command, reset) };
    }
    command
}

fn patience() -> Duration {
    std::env::var(DEADLINE_VARIABLE).map_or(DEADLINE, |seconds| Duration::from_secs(seconds.parse().unwrap()))
}

/// Waits until `condition` holds, and panics if it never does.
#[track_caller]
pub fn wait_until(mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + patience();
    while !condition() {
        assert!(Instant::now() < deadline, "the condition did not come true within {:?}", patience());
        std::thread::sleep(POLL_INTERVAL);
    }
}

/// Waits for a child to end. One that hangs is killed, which its status shows.
pub fn wait_for_exit(child: &mut Child) -> ExitStatus {
    let deadline = Instant::now() + patience();
    while child.try_wait().unwrap().is_none() && Instant::now() < deadline {
        std::thread::sleep(POLL_INTERVAL);
    }
    child.kill().unwrap();
    child.wait().unwrap()
}

/// Runs `body` in a new process, and checks that it passes.
///
/// Returns what that process wrote to standard error. In the new process itself, returns `None`.
pub fn isolated(path: &str, body: impl FnOnce()) -> Option<String> {
    if is_child() {
        body();
        println!("{BODY_HAS_RUN}");
        return None;
    }
    let stdout = tempfile::NamedTempFile::new().unwrap();
    let stderr = tempfile::NamedTempFile::new().unwrap();
    let mut command = child(path);
    command.stdin(Stdio::null()).stdout(stdout.reopen().unwrap()).stderr(stderr.reopen().unwrap());
    let status = wait_for_exit(&mut command.spawn().unwrap());

    let stdout = std::fs::read_to_string(stdout).unwrap();
    let stderr = std::fs::read_to_string(stderr).unwrap();
    assert!(status.success() && stdout.contains(BODY_HAS_RUN), "{status}\n{stdout}\n{stderr}");
    Some(stderr)
}

/// Defines each test twice, for the layer and for the subscriber, each in its own process.
///
/// An optional `stderr |text| …;` after the body checks what that process wrote to standard error.
#[macro_export]
macro_rules! each_way {
    ($(fn $name:ident($way:ident) $body:block $(stderr $check:expr;)?)*) => {$(
        mod $name {
            #[allow(unused_imports)]
            use super::*;

            fn run(name: &str, $way: $crate::support::Way) {
                let _stderr = $crate::support::process::isolated(&format!("{}::{name}", module_path!()), || $body);
                $(if let Some(text) = &_stderr {
                    let check: fn(&str) = $check;
                    check(text);
                })?
            }

            #[test]
            fn layer() {
                run("layer", $crate::support::Way::Layer);
            }

            #[test]
            fn subscriber() {
                run("subscriber", $crate::support::Way::Subscriber);
            }
        }
    )*};
}

/// Defines tests that each run in their own process.
#[macro_export]
macro_rules! own_process {
    ($(fn $name:ident() $body:block)*) => {$(
        #[test]
        fn $name() {
            $crate::support::process::isolated(concat!(module_path!(), "::", stringify!($name)), || $body);
        }
    )*};
}
