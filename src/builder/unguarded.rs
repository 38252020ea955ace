//! Starts a recorder that lasts as long as the process, for [`init`](crate::init) and [`layer`](crate::layer).
//!
//! These have no error to return. So whatever would make `build` fail gets a notice, and only that part is left out.

use std::sync::{Arc, Mutex};

use tracing_core::dispatcher;
use tracing_core::subscriber::NoSubscriber;
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;

use super::env::PREFIX;
use super::{Builder, log};
use crate::intake::{Filter, Intake};
use crate::lifecycle::Handle;
use crate::os::lock;
use crate::stats::Escaped;
use crate::{Error, Guard, Layer};

/// Replaces a filter of which nothing can be used. It is the default of `tracing_subscriber::fmt::init`.
const FALLBACK_FILTER: &str = "info";

/// The handle of the latest recorder that was started without a guard.
static LATEST: Mutex<Option<Handle>> = Mutex::new(None);

/// Says what happens when a variable or an output cannot be used.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum OnError {
    /// The start fails.
    Fail,
    /// It gets a notice, and the recorder starts without it.
    Skip,
}

/// Returns the handle of the latest recorder that was started without a guard.
pub(crate) fn latest_handle() -> Option<Handle> {
    lock(&LATEST).clone()
}

impl Builder {
    /// Like [`init`](crate::init), with the options that were set so far. The variables override them.
    ///
    /// ```
    /// tracing_timeline::builder().with_hidden_fields(["password"]).init();
    /// ```
    pub fn init(mut self) -> Handle {
        /// Keeps two threads from starting a recorder each, as the tests of one program would.
        static STARTING: Mutex<()> = Mutex::new(());

        let notifier = self.notifier.clone();
        let starting = lock(&STARTING);
        if !dispatcher::get_default(|current| current.is::<NoSubscriber>()) {
            drop(starting);
            // No output is opened, since that could replace a capture with an empty one.
            return latest_handle().unwrap_or_else(|| {
                notifier.tell(
                    "init() records nothing, since the program has a subscriber already. \
                     Add `.with(tracing_timeline::layer())` to that subscriber instead.",
                );
                start_without_outputs(Builder::default()).1.handle()
            });
        }

        // The listener is user code, which may itself call `init`.
        let held_notices = self.notifier.hold();
        let builder = self.for_no_guard();
        let (log, log_notices) = log::layer(builder.fields.clone());
        let (layer, handle) = builder.start_unguarded();
        let installed = tracing_subscriber::registry().with(layer).with(log).try_init();
        drop(starting);
        held_notices.release();
        for notice in log_notices {
            notifier.tell(notice);
        }
        // The error can also mean that the crate `log` has a logger already, which does no harm.
        if installed.is_err() && !dispatcher::get_default(|current| current.is::<Layer>()) {
            notifier.tell("init() records nothing, since another thread has set a subscriber meanwhile");
        }
        handle
    }

    /// Like [`layer`](crate::layer), with the options that were set so far. The variables override them.
    pub fn layer(self) -> Layer {
        self.for_no_guard().start_unguarded().0
    }

    /// Applies the variables, and the defaults of a recorder that has no guard.
    fn for_no_guard(mut self) -> Builder {
        self.on_error = OnError::Skip;
        // A service usually ends by a signal, and there is no guard whose drop would complete its outputs.
        self.signal_handlers.get_or_insert(true);
        let mut builder = self.with_default_env();
        let Some(error) = builder.error.take() else { return builder };
        // The builder may have stored the invalid option.
        let mut fallback = builder.fallback();
        fallback.add_notice(format!("all options are ignored, and only statistics are kept: {error}"));
        fallback
    }

    fn start_unguarded(self) -> (Layer, Handle) {
        let fallback = self.fallback();
        let (intake, guard) = self.start_with_notices().unwrap_or_else(|error| {
            fallback.notifier.tell(format_args!("only statistics are kept: {error}"));
            // The signal handlers need a thread, and the lack of one may be the error.
            let without_signals = fallback.fallback().with_signal_handlers(false);
            fallback.start().unwrap_or_else(|_| start_without_outputs(without_signals))
        });
        let handle = guard.handle();
        // The exit hook ends the recorder, and finds it only while it is alive.
        std::mem::forget(guard);
        let _earlier = lock(&LATEST).replace(handle.clone());
        (Layer::new(intake), handle)
    }

    /// Returns a builder without outputs. It keeps only the rules that keep secrets out, and how the recorder ends.
    fn fallback(&self) -> Builder {
        let mut builder = Builder {
            notifier: self.notifier.clone(),
            hooks: self.hooks,
            signal_handlers: self.signal_handlers,
            report: self.report,
            on_error: self.on_error,
            ..Builder::default()
        };
        builder.fields.enabled = self.fields.enabled;
        builder.fields.hidden.clone_from(&self.fields.hidden);
        builder.fields.only.clone_from(&self.fields.only);
        builder
    }

    /// Applies `TRACING_TIMELINE_FILTER` without its bad directives. Ignoring all of it would record every event.
    pub(super) fn with_lenient_filter(mut self, text: &str) -> Builder {
        if Filter::parse(text).is_ok() {
            return self.with_filter(text);
        }
        let (filter, notices) = lenient_filter(&format!("{PREFIX}FILTER"), text, |_, problem| problem);
        self.filter = filter;
        for notice in notices {
            self.add_notice(notice);
        }
        self
    }

    /// Returns a builder on which to try a variable first, since an option may store a value that it refuses.
    pub(super) fn for_trial() -> Builder {
        Builder {
            #[cfg(feature = "otlp")]
            otlp: Some(crate::otlp::Config::default()),
            ..Builder::default()
        }
    }

    /// Adds the notice for a variable that cannot be used.
    pub(super) fn skip_variable(&mut self, name: &str, problem: &str) {
        // These variables keep secrets out, so ignoring one would record what it was meant to hide.
        if matches!(name.strip_prefix(PREFIX), Some("FIELDS" | "HIDDEN_FIELDS" | "ONLY_FIELDS")) {
            self.fields.enabled = false;
            self.add_notice(format!("no fields are recorded, because of {name}: {problem}"));
        } else if name.strip_prefix(PREFIX) == Some("FILTER") {
            self.filter = Filter::parse(FALLBACK_FILTER).unwrap_or_default();
            self.add_notice(format!("the filter is `{FALLBACK_FILTER}`, because of {name}: {problem}"));
        } else {
            self.add_notice(format!("{name} is ignored: {problem}"));
        }
    }

    /// Returns the error of an output, unless the recorder is to start without that output.
    pub(super) fn skip_or_fail(&self, error: Error) -> Result<(), Error> {
        if self.on_error == OnError::Fail {
            return Err(error);
        }
        self.notifier.tell(format_args!("an output is left out: {error}"));
        Ok(())
    }
}

/// Parses the directives of `variable` that can be used. As in `EnvFilter`, a bad one does not cost the others.
///
/// Each bad one gets a notice, whose reason `explain` makes from the directive and the parser's error.
pub(super) fn lenient_filter(variable: &str, text: &str, explain: fn(&str, String) -> String) -> (Filter, Vec<String>) {
    let mut usable = Vec::new();
    let mut notices = Vec::new();
    for directive in text.split(',').map(str::trim).filter(|directive| !directive.is_empty()) {
        match Filter::parse(directive) {
            Ok(_) => usable.push(directive),
            Err(problem) => {
                let reason = Escaped(explain(directive, problem));
                notices.push(format!("`{}` in {variable} is ignored: {reason}", directive.escape_debug()));
            }
        }
    }
    if usable.is_empty() {
        usable.push(FALLBACK_FILTER);
    }
    (Filter::parse(&usable.join(",")).unwrap_or_default(), notices)
}

fn start_without_outputs(builder: Builder) -> (Arc<Intake>, Guard) {
    builder.start().expect("with the default options, a recorder opens no file and starts no thread")
}
