//! The questions that the command answers.
