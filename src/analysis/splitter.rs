//! Splits sections by the value of a field after the fact, as the recorder would have.

use std::io;

use foldhash::HashMap;

use crate::record::{Callsite, FieldWriter, Fields, Group, Record, Section, SectionId};
use crate::stream::CallMap;

/// For each callsite, as the recorder has by default.
const MOST_GROUPS: usize = 256;
const LONGEST_VALUE: usize = 1 << 10;
/// Of the names of all new groups, each with what any section takes. No budget is charged for them.
const MOST_BYTES: usize = 4 << 20;
const SECTION_BYTES: usize = 512;

/// Sections must be declared in order, so with new ones between them all get new ids.
#[derive(Default)]
pub(super) struct Splitter {
    fields: Vec<String>,
    /// By its id in the input: a section's new id, and that of its callsite's own section.
    ids: Vec<(SectionId, SectionId)>,
    declared: u32,
    callsites: HashMap<SectionId, Groups>,
    bytes: usize,
    calls: CallMap<Call>,
}

struct Groups {
    callsite: Callsite,
    sections: HashMap<Group, SectionId>,
    /// How many of them were not recorded.
    made: usize,
}

struct Call {
    base: SectionId,
    began_in: SectionId,
    /// Which of the fields decides so far, and the section for its latest value.
    chosen: Option<(usize, SectionId)>,
}

type Out<'a> = &'a mut dyn FnMut(Record<'_>) -> io::Result<()>;

impl Splitter {
    pub(super) fn new(fields: &[String]) -> Splitter {
        Splitter { fields: fields.to_vec(), ..Splitter::default() }
    }

    pub(super) fn write(&mut self, mut record: Record<'_>, out: Out<'_>) -> io::Result<()> {
        match &mut record {
            Record::Section(section) => return self.renumber(section, out),
            Record::Begin { call, section, fields, .. } => {
                let Some(&(id, base)) = self.ids.get(section.0 as usize) else { return Ok(()) };
                let chosen = self.choose(base, *fields, None, out)?;
                *section = chosen.map_or(id, |(_, id)| id);
                self.calls.insert(*call, Call { base, began_in: *section, chosen });
            }
            Record::Add { event: None, call: Some(call), fields, .. } => {
                if let Some(&Call { base, chosen, .. }) = self.calls.get(*call)
                    && let Some(chosen) = self.choose(base, *fields, chosen, out)?
                    && let Some(call) = self.calls.get_mut(*call)
                {
                    call.chosen = Some(chosen);
                }
            }
            Record::End { call, section, .. } => {
                let Some(Call { began_in, chosen, .. }) = self.calls.remove(*call) else { return Ok(()) };
                let recorded = section.and_then(|section| self.ids.get(section.0 as usize)).map(|&(id, _)| id);
                *section = chosen.map(|(_, id)| id).or(recorded).filter(|&id| id != began_in);
            }
            _ => {}
        }
        out(record)
    }

    fn renumber(&mut self, section: &Section, out: Out<'_>) -> io::Result<()> {
        let base = self.ids.get(section.base.0 as usize).map(|&(_, base)| base);
        let ids = match base.zip(section.group.clone()) {
            Some((base, group)) => (self.section_of(base, group, out)?, base),
            None => {
                let (id, callsite) = (SectionId(self.declared), section.callsite.clone());
                self.declared += 1;
                self.callsites.insert(id, Groups { callsite, sections: HashMap::default(), made: 0 });
                out(Record::Section(&Section { id, base: id, ..section.clone() })).map(|()| (id, id))?
            }
        };
        self.ids.push(ids);
        Ok(())
    }

    /// The first of our fields that is among these, and the section for its value, unless an earlier one has decided.
    fn choose(
        &mut self,
        base: SectionId,
        given: Fields<'_>,
        so_far: Option<(usize, SectionId)>,
        out: Out<'_>,
    ) -> io::Result<Option<(usize, SectionId)>> {
        let mut names = self.fields.iter().enumerate().take(so_far.map_or(usize::MAX, |(rank, _)| rank + 1));
        let found = names.find_map(|(rank, name)| Some((rank, given.iter().find(|field| field.name == name)?.text())));
        let Some(((rank, text), Groups { callsite, sections, made })) = found.zip(self.callsites.get_mut(&base)) else {
            return Ok(None);
        };
        let value = FieldWriter::shorten(&text, LONGEST_VALUE);
        let mut group = Group::Value(format!("{value}{}", if value.len() < text.len() { "…" } else { "" }));
        if !sections.contains_key(&group) {
            let names = callsite.name.len() + callsite.target.len() + callsite.file.as_ref().map_or(0, String::len);
            let bytes = self.bytes + SECTION_BYTES + names + value.len();
            if *made < MOST_GROUPS && bytes <= MOST_BYTES {
                (*made, self.bytes) = (*made + 1, bytes);
            } else {
                group = Group::Overflow;
            }
        }
        self.section_of(base, group, out).map(|id| Some((rank, id)))
    }

    fn section_of(&mut self, base: SectionId, group: Group, out: Out<'_>) -> io::Result<SectionId> {
        let Some(Groups { callsite, sections, .. }) = self.callsites.get_mut(&base) else { return Ok(base) };
        if let Some(&id) = sections.get(&group) {
            return Ok(id);
        }
        let id = SectionId(self.declared);
        self.declared += 1;
        sections.insert(group.clone(), id);
        out(Record::Section(&Section { id, base, callsite: callsite.clone(), group: Some(group) })).map(|()| id)
    }
}
