//! Tests that run in a process of their own, since a process has only one global subscriber.

use std::io::Read;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

const CHILD: &str = "TEST_IN_OWN_PROCESS";
const RAN: &str = "the test's body has run";

pub fn is_child() -> bool {
    std::env::var_os(CHILD).is_some()
}

/// This test program again, for the one test at `path`, which starts with the crate's name.
pub fn child(path: &str) -> Command {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args(["--exact", path.split_once("::").unwrap().1, "--nocapture"]).env(CHILD, "1");
    command
}

/// Runs `body` in a new process. In the first process, it gives what the new one wrote to standard error.
pub fn isolated(path: &str, body: impl FnOnce()) -> Option<String> {
    if is_child() {
        body();
        println!("{RAN}");
        return None;
    }
    let [out, err] = [(); 2].map(|()| tempfile::NamedTempFile::new().unwrap());
    let mut child =
        child(path).stdin(Stdio::null()).stdout(out.reopen().unwrap()).stderr(err.reopen().unwrap()).spawn().unwrap();
    let deadline = Instant::now() + Duration::from_secs(120);
    while child.try_wait().unwrap().is_none() && Instant::now() < deadline {
        std::thread::sleep(Duration::from_millis(2));
    }
    let _ = child.kill();
    let status = child.wait().unwrap();
    let [out, err] = [out, err].map(|mut file| {
        let mut text = String::new();
        file.read_to_string(&mut text).unwrap();
        text
    });
    assert!(status.success() && out.contains(RAN), "{status}\n{out}\n{err}");
    Some(err)
}

/// A test for each way into the recorder, each in its own process. `stderr` checks what that process wrote there.
#[macro_export]
macro_rules! each_way {
    ($(fn $name:ident($way:ident) $body:block $(stderr $check:expr;)?)*) => {$(
        mod $name {
            #[allow(unused_imports)]
            use super::*;

            fn run(name: &str, $way: $crate::support::Way) {
                let _stderr = $crate::support::process::isolated(&format!("{}::{name}", module_path!()), || $body);
                $(_stderr.as_deref().map::<(), fn(&str)>($check);)?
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

/// A test in its own process.
#[macro_export]
macro_rules! own_process {
    ($(fn $name:ident() $body:block)*) => {$(
        #[test]
        fn $name() {
            $crate::support::process::isolated(concat!(module_path!(), "::", stringify!($name)), || $body);
        }
    )*};
}
