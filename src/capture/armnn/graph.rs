//! Networks, layers and workloads, by which an execution is traced to its section.
//!
//! ```text
//! network ─► layer ─► workload
//!    ▼                   ▼
//! inference ────────► execution
//! ```
//!
//! What a link means follows from the types of its two ends, since Arm NN 20.02 gives links no attribute.

use std::sync::Arc;

use foldhash::HashMap;

use super::Checked;
use super::queue::Queue;
use super::tables::Tables;
use crate::capture::Declaration;
use crate::packet::Guid;
use crate::record::{Callsite, EventType, Section, SectionId};

/// How many layers the name of an ambiguous workload lists.
const LISTED: usize = 4;

#[derive(Default)]
struct Entity {
    name: Option<Arc<str>>,
    /// The section of its calls, from the first of them.
    section: Option<SectionId>,
    role: Role,
}

#[derive(Default)]
enum Role {
    #[default]
    Unknown,
    Network {
        /// From 1, in the order of the stream.
        number: u32,
    },
    Layer {
        network: Option<u32>,
        /// Its workloads that have run once.
        spent: Vec<Guid>,
    },
    Workload(Box<Workload>),
    Inference {
        network: Option<Guid>,
    },
    Execution {
        inference: Option<Guid>,
        workload: Option<Guid>,
    },
}

#[derive(Default)]
struct Workload {
    backend: Option<Arc<str>>,
    /// The layers that claim it, up to one more than are listed. Arm NN has one, but after a late activation it
    /// declares each workload of a network under each of the inner layers.
    layers: Vec<Guid>,
    /// When it was declared first. A later report of the structure must not blur what an earlier one said exactly.
    report: u64,
    runs: u64,
}

/// A call that starts.
pub(super) struct Start {
    pub(super) section: SectionId,
    pub(super) is_inference: bool,
    /// The inference that an execution is part of, if the stream says so.
    pub(super) inference: Option<Guid>,
    pub(super) backend: Option<Arc<str>>,
}

#[derive(Default)]
pub(super) struct Graph {
    entities: HashMap<Guid, Entity>,
    networks: u32,
    /// How often a network has been declared again, which starts another report of its structure.
    reports: u64,
    sections: Sections,
}

impl Graph {
    pub(super) fn declare(&mut self, guid: Guid, tables: &mut Tables) -> Checked<()> {
        match self.role(guid) {
            Some(Role::Network { .. }) => self.reports += 1,
            Some(_) => {}
            None => {
                tables.spend(0)?;
                self.entities.insert(guid, Entity::default());
            }
        }
        Ok(())
    }

    fn forget(&mut self, guid: Guid, tables: &mut Tables) {
        if self.entities.remove(&guid).is_some() {
            tables.refund();
        }
    }

    fn role(&self, guid: Guid) -> Option<&Role> {
        self.entities.get(&guid).map(|entity| &entity.role)
    }

    fn role_mut(&mut self, guid: Guid) -> Option<&mut Role> {
        self.entities.get_mut(&guid).map(|entity| &mut entity.role)
    }

    pub(super) fn set(&mut self, guid: Guid, key: &str, value: Arc<str>) {
        let Some(entity) = self.entities.get_mut(&guid) else { return };
        match (key, &mut entity.role) {
            ("name", _) => entity.name = Some(value),
            ("backendId", Role::Workload(workload)) => workload.backend = Some(value),
            ("type", role @ Role::Unknown) => {
                *role = match &*value {
                    "network" => {
                        self.networks = self.networks.saturating_add(1);
                        Role::Network { number: self.networks }
                    }
                    "layer" => Role::Layer { network: None, spent: Vec::new() },
                    "workload" => Role::Workload(Box::new(Workload { report: self.reports, ..Workload::default() })),
                    "inference" => Role::Inference { network: None },
                    "workload_execution" => Role::Execution { inference: None, workload: None },
                    _ => Role::Unknown,
                }
            }
            _ => {}
        }
    }

    pub(super) fn link(&mut self, head: Guid, tail: Guid, tables: &mut Tables) {
        if head == tail {
            return;
        }
        let [Some(owner), Some(owned)] = self.entities.get_disjoint_mut([&head, &tail]) else { return };
        match (&mut owner.role, &mut owned.role) {
            (Role::Network { number }, Role::Layer { network, .. }) => *network = Some(*number),
            (Role::Network { .. }, Role::Inference { network }) => *network = Some(head),
            (Role::Inference { .. }, Role::Execution { inference, .. }) => *inference = Some(head),
            (Role::Workload(_), Role::Execution { workload, .. }) => *workload = Some(head),
            (Role::Layer { spent, .. }, Role::Workload(workload)) => {
                if workload.layers.is_empty() {
                    workload.layers.push(head);
                    // Input and output layers get a new workload for each inference, and never say that one is gone.
                    for old in std::mem::take(spent) {
                        if matches!(self.role(old), Some(Role::Workload(old)) if old.runs == 1) {
                            self.forget(old, tables);
                        }
                    }
                } else if workload.report == self.reports
                    && workload.layers.len() <= LISTED
                    && !workload.layers.contains(&head)
                {
                    workload.layers.push(head);
                }
            }
            _ => {}
        }
    }

    /// `None` if `guid` is neither an inference nor an execution.
    pub(super) fn start(&mut self, guid: Guid, queue: &mut Queue, tables: &mut Tables) -> Checked<Option<Start>> {
        let (subject, is_inference, inference) = match self.role(guid) {
            Some(&Role::Inference { network }) => (network, true, None),
            Some(&Role::Execution { inference, workload }) => (workload, false, inference),
            _ => return Ok(None),
        };
        if !is_inference {
            self.forget(guid, tables);
        }
        let (subject, backend) = match subject {
            Some(workload) if !is_inference => self.run(workload),
            network => (network, None),
        };
        let known = match subject.and_then(|subject| self.entities.get(&subject)) {
            Some(entity) => entity.section,
            None => self.sections.unknown[usize::from(is_inference)],
        };
        let section = match known {
            Some(section) => section,
            None => self.new_section(subject, is_inference, queue, tables)?,
        };
        Ok(Some(Start { section, is_inference, inference, backend }))
    }

    /// An inference is needed until here, to be the head of its executions' links.
    pub(super) fn end(&mut self, guid: Guid, tables: &mut Tables) {
        if matches!(self.role(guid), Some(Role::Inference { .. })) {
            self.forget(guid, tables);
        }
    }

    /// What a run of this workload counts for, and its backend. That is its layer, or itself if several claim it.
    fn run(&mut self, guid: Guid) -> (Option<Guid>, Option<Arc<str>>) {
        let Some(Role::Workload(workload)) = self.role_mut(guid) else { return (None, None) };
        workload.runs += 1;
        let (backend, is_first) = (workload.backend.clone(), workload.runs == 1);
        match workload.layers[..] {
            [] => (None, backend),
            [layer] => {
                if is_first && let Some(Role::Layer { spent, .. }) = self.role_mut(layer) {
                    spent.push(guid);
                }
                (Some(layer), backend)
            }
            _ => (Some(guid), backend),
        }
    }

    fn new_section(
        &mut self,
        subject: Option<Guid>,
        is_inference: bool,
        queue: &mut Queue,
        tables: &mut Tables,
    ) -> Checked<SectionId> {
        let (network, name) = match subject.and_then(|guid| Some((guid, self.role(guid)?))) {
            Some((_, &Role::Network { number })) => (Some(number), "inference".to_owned()),
            Some((guid, &Role::Layer { network, .. })) => (network, self.layer_name(guid).to_owned()),
            Some((guid, Role::Workload(workload))) => self.ambiguous(guid, workload),
            _ => (None, if is_inference { "inference" } else { "unknown layer" }.to_owned()),
        };
        let section = self.sections.declare(network, name, is_inference, tables)?;
        let place = match subject.and_then(|subject| self.entities.get_mut(&subject)) {
            Some(entity) => &mut entity.section,
            None => &mut self.sections.unknown[usize::from(is_inference)],
        };
        let id = *place.insert(section.id);
        queue.declare(Declaration::Section(section));
        Ok(id)
    }

    fn layer_name(&self, layer: Guid) -> &str {
        self.entities.get(&layer).and_then(|layer| layer.name.as_deref()).unwrap_or("<Unnamed>")
    }

    /// The network and the name for a workload that several layers claim.
    fn ambiguous(&self, guid: Guid, workload: &Workload) -> (Option<u32>, String) {
        let network = match workload.layers.first().and_then(|&layer| self.role(layer)) {
            Some(&Role::Layer { network, .. }) => network,
            _ => None,
        };
        let mut name = format!("workload {} of unknown layer", guid.0);
        if workload.layers.len() <= LISTED {
            let layers: Vec<&str> = workload.layers.iter().map(|&layer| self.layer_name(layer)).collect();
            name.extend([" (", &layers.join(" or "), ")"]);
        }
        (network, name)
    }
}

#[derive(Default)]
struct Sections {
    count: u32,
    /// How many sections of each network have each name.
    namesakes: HashMap<(Option<u32>, String), u32>,
    /// For executions, and for inferences, of something that the stream has not declared.
    unknown: [Option<SectionId>; 2],
}

impl Sections {
    fn declare(
        &mut self,
        network: Option<u32>,
        name: String,
        is_inference: bool,
        tables: &mut Tables,
    ) -> Checked<Section> {
        tables.spend(name.len())?;
        let namesakes = self.namesakes.entry((network, name.clone())).or_default();
        *namesakes += 1;
        let callsite = Callsite::new(
            if *namesakes == 1 { name } else { format!("{name} #{namesakes}") },
            network.map_or_else(|| "armnn".to_owned(), |number| format!("armnn::network{number}")),
            if is_inference { EventType::Default } else { EventType::OperatorInvoke },
        );
        let id = SectionId(self.count);
        self.count += 1;
        Ok(Section { id, base: id, callsite, group: None })
    }
}
