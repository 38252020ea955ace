//! Starts, pauses and ends the process of a server, and counts what it has recorded.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::os::unix::process::CommandExt;
use std::process::{Child, ChildStdout, Command, Stdio};

use super::contender::{CAPTURE, Contender};
use super::server::Addresses;
use crate::outputs::{count_capture, count_dial9};
use crate::sinks::{Collector, ScratchFolder};
use crate::system::{cpu_ns, pin};

pub struct ServerProcess {
    pub contender: Contender,
    pub addresses: Addresses,
    child: Child,
    answers: BufReader<ChildStdout>,
    folder: ScratchFolder,
    collector: Collector,
}

/// The totals of a server that has ended.
pub struct Totals {
    pub cpu_ns: u64,
    /// The spans in the output that has the fewest, or `None` if there is no output.
    pub spans: Option<u64>,
}

impl ServerProcess {
    /// Starts a server whose threads all run on `cpu`. Its collector stays on the caller's core.
    pub fn spawn(contender: Contender, cpu: usize) -> ServerProcess {
        let folder = ScratchFolder::create();
        let collector = Collector::spawn();
        let binary = if contender == Contender::Everything { "service-counting" } else { "service" };
        let mut command = Command::new(std::env::current_exe().unwrap().with_file_name(binary));
        command.args(["--serve", contender.name()]).arg(folder.path()).arg(collector.port.to_string());
        // Variables could change a contender's options, or send its export through a proxy.
        command.env_clear().stdin(Stdio::piped()).stdout(Stdio::piped());
        // SAFETY: the closure only makes system calls, and this process has one thread.
        unsafe {
            command.pre_exec(move || {
                pin(cpu);
                // A paused server would not notice that this process has died.
                libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL);
                Ok(())
            });
        }
        let mut child = command.spawn().unwrap();
        let mut answers = BufReader::new(child.stdout.take().unwrap());
        let addresses = read_answer(&mut answers);
        ServerProcess { contender, addresses, child, answers, folder, collector }
    }

    fn pid(&self) -> libc::pid_t {
        self.child.id().try_into().unwrap()
    }

    fn signal(&self, signal: libc::c_int) {
        // SAFETY: the child has not been reaped, so the id is still its own.
        assert_eq!(unsafe { libc::kill(self.pid(), signal) }, 0);
    }

    /// Stops all threads of the server, so that none of its work can fall into another server's turn.
    pub fn pause(&self) {
        self.signal(libc::SIGSTOP);
        let mut status = 0;
        // SAFETY: `status` is a valid out-pointer.
        assert_eq!(unsafe { libc::waitpid(self.pid(), &mut status, libc::WUNTRACED) }, self.pid());
        assert!(libc::WIFSTOPPED(status), "the server of `{}` has died", self.contender.name());
    }

    pub fn resume(&self) {
        self.signal(libc::SIGCONT);
    }

    /// Returns the CPU time of all the server's threads. It is exact only while the server is paused.
    pub fn cpu_ns(&self) -> u64 {
        let mut clock = 0;
        // SAFETY: `clock` is a valid out-pointer.
        assert_eq!(unsafe { libc::clock_getcpuclockid(self.pid(), &mut clock) }, 0);
        cpu_ns(clock)
    }

    /// Fetches the server's metrics, if it has any.
    pub fn scrape(&self) {
        let Some(address) = self.addresses.prometheus else { return };
        let mut stream = TcpStream::connect(address).unwrap();
        write!(stream, "GET /metrics HTTP/1.1\r\nhost: {address}\r\nconnection: close\r\n\r\n").unwrap();
        let mut response = String::new();
        stream.read_to_string(&mut response).unwrap();
        assert!(response.contains("create_quote"), "the metrics lack the service's spans: {response}");
    }

    /// Lets a paused server complete its outputs and end.
    pub fn finish(mut self) -> Totals {
        drop(self.child.stdin.take());
        self.resume();
        let cpu_ns = read_answer(&mut self.answers);
        assert!(self.child.wait().unwrap().success());
        let exported = self.collector.stop().spans;
        let folder = self.folder.path();
        let spans = match self.contender {
            Contender::NoLayer => None,
            Contender::Timeline => count_capture(&folder.join(CAPTURE)).spans,
            Contender::Everything => count_capture(&folder.join(CAPTURE)).spans.min(exported),
            Contender::OpenTelemetry => exported,
            Contender::Dial9 => count_dial9(folder).spans,
        };
        Totals { cpu_ns, spans }
    }
}

fn read_answer<T: serde::de::DeserializeOwned>(answers: &mut impl BufRead) -> T {
    let mut line = String::new();
    answers.read_line(&mut line).unwrap();
    serde_json::from_str(&line).expect("the server has died")
}
