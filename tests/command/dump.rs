//! `dump`, and the pipes that it is used in.

use std::io::Read;
use std::path::Path;
use std::process::{Command, Stdio};

use tracing::{info, info_span};

use crate::support::{Way, ms};
use crate::{capture, command, result, stdout};

#[test]
fn records_are_listed_from_a_file_or_standard_input() {
    for way in Way::ALL {
        let outcome = capture(way, |rig| {
            info_span!("load", user = "größe").in_scope(|| (rig.work(ms(1500)), info!(n = 7, "hit")))
        });
        let out = stdout(&["dump"], &[&outcome.path]);
        let timeline: Vec<_> =
            out.lines().filter(|line| line.contains('#')).map(|line| (line[..15].trim(), &line[25..])).collect();
        assert_eq!(
            timeline,
            [
                ("0.000000000", r#"begin #1 load user="größe""#),
                ("1.500000000", r#"add #1 "hit" message=hit n=7"#),
                ("1.500000000", "end #1"),
            ]
        );
        assert_eq!(result(command(&["dump", "-"], &[]).pipe_stdin(&outcome.path).unwrap()), (0, out, String::new()));
        assert!(result(command(&["report", "-"], &[]).pipe_stdin(&outcome.path).unwrap()).1.contains("\nload "));
    }
}

#[test]
fn the_packets_of_arm_nn_are_listed() {
    let out = stdout(&["dump", "--packets"], &[Path::new("tests/data/armnn/basic.c2s.bin")]);
    assert!(
        out.starts_with("         0  stream_metadata ")
            && out.contains("      1290  timeline  452 bytes\n      1298    label 0x909d3eebf6bfcd62 \"name\"\n")
    );
    assert_eq!(out.matches("    relationship ").count(), 136);
}

#[test]
fn a_closed_pipe_is_no_error() {
    let outcome = capture(Way::Layer, |_| (0..5000).for_each(|n| info_span!("call", route = n).in_scope(|| {})));
    for args in [&["dump"][..], &["dump", "--packets"], &["report", "--format", "json"]] {
        let mut command = Command::new(env!("CARGO_BIN_EXE_tracing-timeline"));
        let mut child =
            command.args(args).arg(&outcome.path).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        child.stdout.take().unwrap().read_exact(&mut [0; 10]).unwrap();
        let output = child.wait_with_output().unwrap();
        assert_eq!((output.status.code(), output.stderr), (Some(0), Vec::new()));
    }
}
