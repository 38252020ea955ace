//! The `check` command, which holds captures to fixed budgets.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use serde::Serialize;
use tracing_timeline::__private::{Checked, Escaped, RuleInput, RuleReader, check_runs};
use tracing_timeline::rules::{Finding, Rule, Verdict};

use crate::input::budget;
use crate::paint::{self, BAD, FAINT, GOOD, PLAIN, STRONG, paint};
use crate::runs::Runs;
use crate::select::Select;
use crate::{Failure, json, output};

const EXAMPLES: &str = "\
Examples:
  tracing-timeline check app.timelinez --expect 'request.p99 < 50ms' --expect 'request.errors < 1%'
  tracing-timeline check app.timelinez --expect 'db_query.calls per request <= 2'         in every single request
  tracing-timeline check app.timelinez --expect 'db_query.calls / request.calls <= 2'     on average
  tracing-timeline check app.timelinez --expect 'render.allocations per call <= 100'
  tracing-timeline check runs/ --rules budgets.txt --since 2s

Figures of wall time: min, mean, p50, p99, p99.9 or any other percentile, max, ema.
Sums, which can go with `per`: calls, errors, cancelled, late_closes, wall, busy, idle, self, child, cpu, blocked,
preempted, allocations, allocated_bytes. Others: open, stray_exits, rate, share, interval.p99 and the like.

The exit code is 0 if all rules hold, 2 if any cannot be read or judged, and otherwise 1 if any is broken.";

/// Checks captures against fixed budgets, and fails if one is broken. Several captures are added up.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The captures or their folders, or - for standard input
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// A rule that must hold, such as 'request.p99 < 50ms'. It can be repeated
    #[arg(long, value_name = "RULE")]
    expect: Vec<String>,
    /// A text file with a rule on each line. # starts a comment. It can be repeated
    #[arg(long, value_name = "PATH")]
    rules: Vec<PathBuf>,
    /// Judge by the calls that are there, even if a capture is cut short or has lost records
    #[arg(long)]
    allow_incomplete: bool,
    /// How to print it
    #[arg(long, value_enum, default_value = "table", ignore_case = true)]
    format: json::Format,
    #[command(flatten)]
    select: Select,
}

pub fn run(args: &Args, out: &mut impl Write) -> Result<(), Failure> {
    let rules = parse_rules(args)?;
    let runs = Runs::find_repeats(&args.files, &args.select)?;
    let checked = check_runs(&rules, read_all(&runs, &rules)?, args.allow_incomplete);
    let written = match args.format {
        json::Format::Table => write_table(&rules, &checked, &runs, out),
        json::Format::Json => json::write(&Document::new(&rules, &checked), out),
    };
    output::flush_verdict(written, out)?;

    let results = rules.iter().zip(&checked.findings);
    let undecided = results.filter(|(_, finding)| finding.verdict == Verdict::CannotTell);
    let errors: Vec<String> = undecided.map(|(rule, finding)| format!("cannot check `{rule}`: {finding}")).collect();
    if !errors.is_empty() {
        return Err(Failure::Input(errors));
    }
    if count(&checked, Verdict::Holds) == rules.len() { Ok(()) } else { Err(Failure::Regression) }
}

/// Returns all rules, or a line for each one that cannot be read.
fn parse_rules(args: &Args) -> Result<Vec<Rule>, Failure> {
    let mut results: Vec<Result<Rule, String>> = Vec::new();
    for text in &args.expect {
        results.push(text.parse().map_err(|error| format!("{error}")));
    }
    for path in &args.rules {
        results.extend(rules_in(path).map_err(|cause| Failure::input(format!("{}: {cause}", path.display())))?);
    }
    if results.is_empty() {
        return Err(Failure::input("there is no rule to check; add one, as in --expect 'request.p99 < 50ms'"));
    }
    let errors: Vec<String> = results.iter().filter_map(|result| result.clone().err()).collect();
    if errors.is_empty() { Ok(results.into_iter().flatten().collect()) } else { Err(Failure::Input(errors)) }
}

/// Parses each rule in a file. It is an error if there is none, since a file that was emptied must not pass.
fn rules_in(path: &Path) -> io::Result<Vec<Result<Rule, String>>> {
    const BYTE_ORDER_MARK: char = '\u{feff}';
    let text = String::from_utf8(fs::read(path)?)
        .map_err(|_| io::Error::other("it is not UTF-8 text; save it as that, with a rule on each line"))?;
    // If a lone carriage return did not end a line, a comment would swallow the rules after it.
    let text = text.trim_start_matches(BYTE_ORDER_MARK).replace("\r\n", "\n");
    let mut results = Vec::new();
    for (number, line) in (1..).zip(text.split(['\n', '\r']).map(str::trim)) {
        if !line.is_empty() && !line.starts_with('#') {
            // A section's name can hold ` #` too, so that starts a comment only after a whole rule.
            let before_comment = line.match_indices('#').find_map(|(at, _)| {
                let rule = line[..at].strip_suffix(char::is_whitespace)?;
                rule.parse::<Rule>().ok()
            });
            let result = before_comment.map_or_else(|| line.parse(), Ok);
            results.push(result.map_err(|error| format!("{}:{number}: {error}", path.display())));
        }
    }
    if results.is_empty() {
        return Err(io::Error::other("it has no rule; write one on each line, such as `request.p99 < 50ms`"));
    }
    Ok(results)
}

/// Reads each run. Any damage is an error, since a verdict from a damaged file would mislead.
fn read_all(runs: &Runs, rules: &[Rule]) -> Result<Vec<RuleInput>, Failure> {
    let mut passes = runs.passes();
    let inputs = passes.read_each(|passes| {
        let budget = budget();
        let mut reader = RuleReader::new(rules, &budget);
        passes.once(&mut reader, &budget)?;
        Ok(reader.finish())
    })?;
    passes.finish()?;
    Ok(inputs)
}

fn count(checked: &Checked, verdict: Verdict) -> usize {
    checked.findings.iter().filter(|finding| finding.verdict == verdict).count()
}

fn write_table(rules: &[Rule], checked: &Checked, runs: &Runs, out: &mut impl Write) -> io::Result<()> {
    for (rule, finding) in rules.iter().zip(&checked.findings) {
        let rule = Escaped(rule);
        match finding.verdict {
            Verdict::Holds => writeln!(out, "{}  {rule}: {finding}", paint(GOOD, "holds      "))?,
            Verdict::Broken => writeln!(out, "{}  {rule}: {finding}", paint(BAD, "BROKEN     "))?,
            // The reason is the command's error, and goes to standard error.
            _ => writeln!(out, "{}  {rule}", paint(PLAIN, "CANNOT TELL"))?,
        }
        if let Some(hint) = how_to_see_worst_call(finding, runs) {
            writeln!(out, "             {}", paint(FAINT, &Escaped(hint).to_string()))?;
        }
    }
    let runs = checked.report.runs.len();
    let summary = format!(
        "{} held, {} broken and {} undecided, in {runs} {}.",
        count(checked, Verdict::Holds),
        count(checked, Verdict::Broken),
        count(checked, Verdict::CannotTell),
        if runs == 1 { "run" } else { "runs" },
    );
    writeln!(out, "\n{}", paint(STRONG, &summary))?;
    paint::warnings(&checked.warnings, out)
}

/// Says how to see the call that breaks a rule worst, if there is one.
fn how_to_see_worst_call(finding: &Finding, runs: &Runs) -> Option<String> {
    let (id, call) = finding.worst_call.filter(|_| finding.verdict == Verdict::Broken)?;
    let run = runs.iter().find(|run| run.process.as_ref().is_some_and(|process| process.run == id))?;
    // The call can be in any recording of that process.
    let mut inputs = vec![run.input().to_string()];
    inputs.extend(runs.iter().filter(|other| other.is_other_period_of(run)).map(|other| other.input().to_string()));
    Some(format!("see it with `calls --call {call} --waterfall` on {}", inputs.join(" ")))
}

#[derive(Serialize)]
struct Document<'a> {
    passed: bool,
    complete: bool,
    lost_records: u64,
    warnings: &'a [String],
    rules: Vec<RuleEntry>,
}

#[derive(Serialize)]
struct RuleEntry {
    rule: String,
    verdict: &'static str,
    value: Option<f64>,
    message: String,
    run_id: Option<String>,
    call_id: Option<u64>,
}

impl<'a> Document<'a> {
    fn new(rules: &[Rule], checked: &'a Checked) -> Self {
        Document {
            passed: count(checked, Verdict::Holds) == rules.len(),
            complete: checked.report.is_complete(),
            lost_records: checked.report.snapshot.lost_records,
            warnings: &checked.warnings,
            rules: rules.iter().zip(&checked.findings).map(|(rule, finding)| RuleEntry::new(rule, finding)).collect(),
        }
    }
}

impl RuleEntry {
    fn new(rule: &Rule, finding: &Finding) -> Self {
        RuleEntry {
            rule: rule.to_string(),
            verdict: match finding.verdict {
                Verdict::Holds => "holds",
                Verdict::Broken => "broken",
                _ => "cannot_tell",
            },
            value: finding.value,
            message: finding.to_string(),
            run_id: finding.worst_call.map(|(run, _)| run.to_string()),
            call_id: finding.worst_call.map(|(_, call)| call.get()),
        }
    }
}
