//! What a section is called among others, and which section a user means by such a name.

use foldhash::HashMap;

use crate::record::{Callsite, Group};

impl Callsite {
    /// Its label, and then the longer forms of that in the order in which they are tried.
    fn forms(&self, group: Option<&Group>) -> Vec<String> {
        let (label, target, line) = (self.label(group), &self.target, self.line.unwrap_or(0));
        let module = target.rsplit("::").next().unwrap_or(target);
        let mut forms = vec![
            label.clone(),
            format!("{module}::{label}"),
            format!("{target}::{label}"),
            format!("{label} ({})", self.event_type),
            format!("{label}:{line}"),
            format!("{target}::{label}:{line}"),
        ];
        forms.dedup();
        forms
    }

    /// Each section's label, with as much of its target, its type and its line as tells it from its namesakes.
    pub(crate) fn distinct_labels(sections: &[(&Callsite, Option<&Group>)]) -> Vec<String> {
        let mut labels: Vec<String> = sections.iter().map(|&(callsite, group)| callsite.label(group)).collect();
        let mut uses = HashMap::<String, usize>::default();
        labels.iter().for_each(|label| *uses.entry(label.clone()).or_default() += 1);
        let namesakes: Vec<usize> = (0..labels.len()).filter(|&index| uses[&labels[index]] > 1).collect();
        let longer = |index: usize| sections[index].0.forms(sections[index].1).into_iter().skip(1);
        namesakes.iter().flat_map(|&index| longer(index)).for_each(|form| *uses.entry(form).or_default() += 1);
        for index in namesakes {
            let shortest = longer(index).reduce(|form, next| if uses[&form] > 1 { next } else { form });
            labels[index] = shortest.unwrap_or_default();
        }
        labels
    }

    /// Whether `name` is the span's name or any label that a table gives the section, with any end of its target.
    // Shared with the command, and no part of the API.
    #[doc(hidden)]
    pub fn is_named(&self, group: Option<&Group>, name: &str) -> bool {
        let (label, ending) = (self.label(group), format!("::{name}"));
        let (typed, numbered) =
            (format!("{label} ({})", self.event_type), format!("{label}:{}", self.line.unwrap_or(0)));
        [&self.name, &label, &typed, &numbered]
            .iter()
            .any(|form| format!("::{}::{form}", self.target).ends_with(&ending))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::record::EventType;

    #[test]
    fn each_label_is_the_shortest_that_no_other_has_and_names_its_section() {
        let site =
            |name, target, event_type, line| Callsite { line: Some(line), ..Callsite::new(name, target, event_type) };
        let sites = [
            site("load", "app::web", EventType::Default, 1),
            site("load", "app::db", EventType::Default, 2),
            site("db::load", "other", EventType::Default, 3),
            site("conv", "model", EventType::Default, 4),
            site("conv", "model", EventType::OperatorInvoke, 5),
            site("conv", "model", EventType::Default, 6),
        ];
        let labels = Callsite::distinct_labels(&sites.each_ref().map(|site| (site, None)));
        assert_eq!(labels, ["web::load", "app::db::load", "db::load", "conv:4", "conv (operator_invoke)", "conv:6"]);
        assert!(sites.iter().zip(&labels).all(|(site, label)| site.is_named(None, label)));
        assert!(!sites[3].is_named(None, &labels[4]) && !sites[0].is_named(None, "eb::load"));
    }
}
