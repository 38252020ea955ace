//! The memory of ended spans, which serves the next ones.

use std::sync::Arc;

use super::content::Content;
use super::span::Span;
use crate::otlp::config::Limits;
use crate::record::Fields;

/// Up to this many of each are kept, of up to this size.
const MOST: usize = 1024;
const LARGEST: usize = 4 << 10;

#[derive(Default)]
#[allow(clippy::vec_box, reason = "the boxes are what is handed out")]
pub(super) struct Spares {
    spans: Vec<Box<Span>>,
    contents: Vec<Box<Content>>,
    /// The names of all fields so far.
    keys: Vec<Arc<str>>,
}

impl Spares {
    /// A span that is made with these fields. All else in it is still to be set.
    #[inline(always)]
    pub(super) fn span(&mut self, fields: Fields<'_>) -> Box<Span> {
        let mut span = self.spans.pop().unwrap_or_default();
        span.unread.extend_from_slice(fields.bytes);
        fields.update_keys(&mut self.keys);
        span
    }

    /// Takes the content out of a span. The first time, it is made from the fields that the span was made with.
    #[inline(always)]
    pub(super) fn content(&mut self, span: &mut Span, limits: &Limits) -> Box<Content> {
        span.content.take().unwrap_or_else(|| {
            let mut content = self.contents.pop().unwrap_or_default();
            content.add_fields(Fields { keys: &self.keys, bytes: &span.unread }, limits);
            content
        })
    }

    #[inline(always)]
    pub(super) fn give_back(&mut self, mut span: Box<Span>) {
        if let Some(mut content) = span.content.take()
            && self.contents.len() < MOST
            && content.capacity() <= LARGEST
        {
            content.clear();
            self.contents.push(content);
        }
        if self.spans.len() < MOST && span.unread.capacity() <= LARGEST {
            span.unread.clear();
            self.spans.push(span);
        }
    }
}
