//! What the sections in an answer are called.

use std::fmt;
use std::sync::Arc;

use crate::record::{Callsite, Group};

/// A section, or a placeholder such as `(lost parent)`.
///
/// It prints as its label, with its target, type or line where another section has the same label. The text is the
/// program's own, and can hold control characters.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Name(Arc<Parts>);

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct Parts {
    text: String,
    callsite: Option<Callsite>,
    group: Option<Group>,
}

impl Name {
    /// The text that it prints as.
    pub fn as_str(&self) -> &str {
        &self.0.text
    }

    /// The span's name, with the group in brackets if there is one.
    pub fn label(&self) -> String {
        self.callsite().map_or_else(|| self.0.text.clone(), |callsite| callsite.label(self.group()))
    }

    /// Where its spans are made, unless it is a placeholder.
    pub fn callsite(&self) -> Option<&Callsite> {
        self.0.callsite.as_ref()
    }

    /// Which of the callsite's calls these are, if it is split by a field.
    pub fn group(&self) -> Option<&Group> {
        self.0.group.as_ref()
    }

    pub(crate) fn placeholder(text: &str) -> Name {
        Name(Arc::new(Parts { text: text.to_owned(), callsite: None, group: None }))
    }

    /// A name for each section, which tells it from the others.
    pub(crate) fn of_all<'a>(sections: impl Iterator<Item = (&'a Callsite, Option<&'a Group>)>) -> Vec<Name> {
        let sections: Vec<_> = sections.collect();
        let name = |(text, &(callsite, group)): (String, &(&Callsite, Option<&Group>))| {
            Name(Arc::new(Parts { text, callsite: Some(callsite.clone()), group: group.cloned() }))
        };
        Callsite::distinct_labels(&sections).into_iter().zip(&sections).map(name).collect()
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

impl Callsite {
    /// How unlike its name a text is that was meant to name a section, to suggest the nearest.
    // Shared with the command, and no part of the API.
    #[doc(hidden)]
    pub fn distance_to(&self, text: &str) -> usize {
        // The distance takes quadratic time, and a name can be any text.
        let [ours, theirs] = [&self.name, text].map(|it| it.chars().take(64).collect::<String>().to_lowercase());
        if self.matches(None, text) { 0 } else { 1 + strsim::osa_distance(&ours, &theirs) }
    }
}
