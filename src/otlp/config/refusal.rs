//! An option that cannot be used.

use std::fmt::Display;

use crate::Error;

/// What becomes an [`Error::Option`]. Unlike that, it can be cloned with the configuration that holds it.
#[derive(Clone, Debug)]
pub(crate) struct Refusal {
    /// The method or the variable.
    option: String,
    problem: String,
}

impl Refusal {
    pub(in crate::otlp) fn new(option: &str, problem: impl Display) -> Refusal {
        Refusal { option: option.to_owned(), problem: problem.to_string() }
    }

    pub(crate) fn into_error(self) -> Error {
        Error::Option { option: self.option, problem: self.problem }
    }
}
