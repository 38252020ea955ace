//! Tells the program's own functions in a stack sample from those of libraries and of the runtime.
//!
//! A sample holds only names, so all of this goes by the crate that a name starts with. The program's crates are known
//! from the run: they are those that make its spans, and the one that its executable is named after.

use std::collections::BTreeSet;

use crate::record::{Callsite, Process, StackSample};

/// The frame of code that is in no known file, or whose callers could not be found.
pub(crate) const UNKNOWN_FRAME: &str = "[unknown]";
/// Stands for the outer frames of a stack that was too deep.
pub(crate) const DEEPER_FRAME: &str = "[more frames]";
/// The frame of all functions of an executable that has no symbol table.
pub(crate) const STRIPPED_FRAME: &str = "[stripped program: build with strip = false]";

/// The crates that every program runs on. Their functions are never the answer to "which function?".
const RUNTIME_CRATES: &[&str] = &[
    "__rustc",
    "alloc",
    "compiler_builtins",
    "core",
    "futures_core",
    "futures_executor",
    "futures_task",
    "futures_util",
    "hashbrown",
    "libc",
    "mimalloc",
    "mio",
    "panic_unwind",
    "sharded_slab",
    "std",
    "std_detect",
    "thread_local",
    "tikv_jemallocator",
    "tokio",
    "tracing",
    "tracing_core",
    "tracing_futures",
    "tracing_subscriber",
    "tracing_timeline",
];
/// How the names of the C runtime's and the allocators' functions start, when they are linked into the executable.
const RUNTIME_PREFIXES: &[&str] = &["_", "je_", "mi_", "rust_"];
const RUNTIME_FUNCTIONS: &[&str] = &[
    "calloc",
    "clone",
    "free",
    "libc_start_main_stage2",
    "main",
    "malloc",
    "memcmp",
    "memcpy",
    "memmove",
    "memset",
    "realloc",
    "start",
    "start_thread",
];
/// How the file names of the system's shared libraries start.
const RUNTIME_LIBRARIES: &[&str] =
    &["ld-linux", "ld-musl", "libc.", "libgcc_s.", "libjemalloc", "libm.", "libmimalloc", "libpthread.", "linux-vdso"];
/// The methods through which libraries call the program's futures and closures.
const ADAPTER_METHODS: &[&str] = &["call", "call_mut", "call_once", "in_scope", "poll", "poll_next"];
/// Cargo and the compiler keep the sources of libraries below these folders.
const LIBRARY_FOLDERS: &[&str] = &["/registry/src/", "/git/checkouts/", "/rustc/", "vendor/"];

/// The crates that are the program's own, and not its dependencies.
#[derive(Debug, Default)]
pub(crate) struct OwnCrates(BTreeSet<String>);

/// Where a sample says that the time went.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct SampledFunction<'a> {
    /// The innermost of the program's own functions. If the stack shows none, it is the best other name in it.
    pub(crate) name: &'a str,
    /// The innermost function of a dependency that `name` had called, if the thread was in one.
    pub(crate) dependency: Option<&'a str>,
}

impl OwnCrates {
    pub(crate) fn new<'a>(process: Option<&Process>, callsites: impl IntoIterator<Item = &'a Callsite>) -> OwnCrates {
        let mut crates = BTreeSet::new();
        if let Some(process) = process {
            crates.insert(process.name.replace('-', "_"));
        }
        for callsite in callsites {
            let file = callsite.file.as_deref().unwrap_or_default();
            if !LIBRARY_FOLDERS.iter().any(|folder| file.contains(folder)) {
                crates.extend(callsite.target.split("::").next().map(str::to_owned));
            }
        }
        crates.retain(|name| !RUNTIME_CRATES.contains(&name.as_str()));
        OwnCrates(crates)
    }

    /// Returns the function that the time of `sample` should be put down to, or `None` if no function has a name.
    pub(crate) fn function_of<'a>(&self, sample: &'a StackSample) -> Option<SampledFunction<'a>> {
        // Whoever started the runtime is on the stack of each task and future, but has not done their work.
        let is_boundary = |frame: &String| is_task_start(frame) || polls_span(frame);
        let task_start = sample.frames.iter().rposition(is_boundary).map_or(0, |index| index + 1);
        let inner_first = || sample.frames[task_start..].iter().rev().map(String::as_str);

        let innermost = inner_first().find(|frame| !is_runtime(frame));
        if let Some(name) = inner_first().find(|frame| self.has(frame)) {
            return Some(SampledFunction { name, dependency: innermost.filter(|&innermost| innermost != name) });
        }
        // The compiler may have inlined the program's function into one of the runtime's.
        let mut whole_stack = sample.frames.iter().rev().map(String::as_str);
        let name = innermost.or_else(|| whole_stack.find(|frame| crates_of(frame).next().is_some()))?;
        Some(SampledFunction { name, dependency: None })
    }

    /// Returns `true` if `name` is a library's function that only calls others. If it has samples of its own, they are of
    /// code that the compiler has inlined into it.
    pub(crate) fn is_adapter(&self, name: &str) -> bool {
        let method = name.rsplit("::").find(|&part| part != "{{closure}}").unwrap_or(name);
        !self.has(name) && (ADAPTER_METHODS.contains(&method) || name.trim_start_matches('<').starts_with("tokio::"))
    }

    fn has(&self, frame: &str) -> bool {
        crates_of(frame).any(|name| self.0.contains(name))
    }
}

impl StackSample {
    /// Returns `true` if the program had no symbol table, so that its functions have no names.
    pub(crate) fn is_stripped(&self) -> bool {
        self.frames.iter().any(|frame| frame == STRIPPED_FRAME)
    }
}

/// Returns the index of the first of `frames` that is worth showing below the span called `span`.
///
/// A sample has the thread's whole stack, and does not say where in it the span was entered. So this leaves out what is
/// sure to be outside the span, and the runtime's frames at the start of the rest. It never leaves out the leaf.
pub(crate) fn first_frame_inside(frames: &[&str], span: Option<&str>) -> usize {
    let Some((_leaf, callers)) = frames.split_last() else { return 0 };
    let is_boundary = |frame: &&str| is_task_start(frame) || enters_span(frame);
    let start = callers.iter().rposition(is_boundary).map_or(0, |index| index + 1);
    let rest = &frames[start..];

    // `#[instrument]` names a span after its function.
    let is_instrumented = |frame: &&str| !is_runtime(frame) && frame.rsplit("::").next() == span;
    let first = rest.iter().position(is_instrumented).or_else(|| rest.iter().position(|frame| !is_runtime(frame)));
    start + first.unwrap_or(0)
}

fn is_task_start(frame: &str) -> bool {
    frame.starts_with("tokio::runtime::task::") && frame.ends_with("::poll")
}

fn enters_span(frame: &str) -> bool {
    frame == "tracing::span::Span::in_scope" || polls_span(frame)
}

fn polls_span(frame: &str) -> bool {
    frame.starts_with("<tracing::instrument::Instrumented as ")
}

/// Returns `true` for a frame of the standard library, the C library, the allocator, tokio or `tracing`, and for one
/// that stands for no function.
fn is_runtime(frame: &str) -> bool {
    if [UNKNOWN_FRAME, DEEPER_FRAME, STRIPPED_FRAME].contains(&frame) {
        return true;
    }
    if let Some(library) = library_of(frame) {
        return RUNTIME_LIBRARIES.iter().any(|start| library.starts_with(start));
    }
    if frame.contains("::") {
        return crates_of(frame).all(|name| RUNTIME_CRATES.contains(&name));
    }
    RUNTIME_FUNCTIONS.contains(&frame) || RUNTIME_PREFIXES.iter().any(|start| frame.starts_with(start))
}

/// Returns the file in a frame such as `malloc [libc.so.6]` or `[libc.so.6]`.
fn library_of(frame: &str) -> Option<&str> {
    let (_function, library) = frame.strip_suffix(']')?.rsplit_once('[')?;
    Some(library)
}

/// Returns the crate of each path in a name. `<app::Id as core::fmt::Debug>::fmt` has `app` and `core`.
fn crates_of(frame: &str) -> impl Iterator<Item = &str> {
    let paths = frame.split(|letter: char| !letter.is_alphanumeric() && letter != '_' && letter != ':');
    paths.filter_map(|path| path.split_once("::")).map(|(name, _)| name).filter(|name| !name.is_empty())
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::record::{EventType, ThreadId, Timestamp};

    const TASK: &str = "tokio::runtime::task::harness::Harness::poll";
    const SPAN: &str = "<tracing::instrument::Instrumented as core::future::future::Future>::poll";

    /// Returns the answer in a program whose spans come from `shop` and from a library.
    fn function_of(frames: &[&str]) -> Option<String> {
        let own = Callsite::new("render", "shop::pages", EventType::Default);
        let mut library = Callsite::new("hash", "sha2::core", EventType::Default);
        library.file = Some("/home/me/.cargo/registry/src/index/sha2-0.10.8/src/lib.rs".to_owned());
        let sample = StackSample::new(ThreadId(1), None, Timestamp(0), Duration::ZERO, frames.iter().copied());
        let function = OwnCrates::new(None, [&own, &library]).function_of(&sample)?;
        Some(match function.dependency {
            Some(dependency) => format!("{} in {dependency}", function.name),
            None => function.name.to_owned(),
        })
    }

    #[test]
    fn the_innermost_own_function_is_chosen() {
        let leaf_in_std = ["shop::main", "shop::sort", "core::slice::sort::quicksort", "[libc.so.6]"];
        assert_eq!(function_of(&leaf_in_std).unwrap(), "shop::sort");
        let in_a_trait = ["shop::main", "<shop::Id as core::fmt::Debug>::fmt", "<u64 as core::fmt::Debug>::fmt"];
        assert_eq!(function_of(&in_a_trait).unwrap(), "<shop::Id as core::fmt::Debug>::fmt");
        let allocating = ["shop::copy", "__rust_alloc", "malloc [libc.so.6]"];
        assert_eq!(function_of(&allocating).unwrap(), "shop::copy");
    }

    #[test]
    fn a_dependency_is_named_with_its_caller() {
        assert_eq!(function_of(&["shop::login", "sha2::compress", "memcpy"]).unwrap(), "shop::login in sha2::compress");
        let in_c = ["shop::query", "rusqlite::Rows::next", "sqlite3_step [libsqlite3.so.0]"];
        assert_eq!(function_of(&in_c).unwrap(), "shop::query in sqlite3_step [libsqlite3.so.0]");
    }

    #[test]
    fn the_function_that_runs_the_runtime_is_not_blamed_for_its_tasks() {
        assert_eq!(function_of(&["shop::main", TASK, "hyper::parse", "[libc.so.6]"]).unwrap(), "hyper::parse");
        assert_eq!(function_of(&["shop::main", TASK, "alloc::format", "[libc.so.6]"]).unwrap(), "alloc::format");
    }

    #[test]
    fn a_function_that_only_calls_others_is_an_adapter() {
        let crates = OwnCrates(BTreeSet::from(["shop".to_owned()]));
        let names =
            ["<F as axum::handler::Handler>::call", SPAN, "sha2::compress", "<shop::Auth as tower::Service>::call"];
        assert_eq!(names.map(|name| crates.is_adapter(name)), [true, true, false, false]);
    }

    #[test]
    fn frames_with_no_name_are_no_answer() {
        assert_eq!(function_of(&[UNKNOWN_FRAME, STRIPPED_FRAME, "[libc.so.6]"]), None);
        assert_eq!(function_of(&[]), None);
    }

    #[test]
    fn frames_outside_the_span_are_left_out() {
        let frames = ["_start", "shop::main", TASK, "axum::serve", SPAN, "shop::a", "shop::render", "core::fmt::write"];
        assert_eq!(frames[first_frame_inside(&frames, Some("render"))], "shop::render");
        assert_eq!(frames[first_frame_inside(&frames, Some("request"))], "shop::a");
        assert_eq!(frames[first_frame_inside(&frames[..4], None)], "axum::serve");
        assert_eq!(first_frame_inside(&frames[..5], Some("request")), 3);
        assert_eq!(first_frame_inside(&[TASK, SPAN], Some("request")), 1);
    }
}
