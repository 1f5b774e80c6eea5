//! One remedy, or several together: the name, the cost and the lines.

use record::cell::file_and_line;
use record::remedy::{Insertion, Proposal, RemedyKind};

#[derive(Clone)]
pub struct Change {
    /// The cheapest first.
    pub parts: Vec<Proposal>,
}

impl Change {
    pub fn of(proposal: &Proposal) -> Self {
        Self { parts: vec![proposal.clone()] }
    }

    pub fn with(&self, proposal: &Proposal) -> Self {
        Self { parts: [&self.parts[..], std::slice::from_ref(proposal)].concat() }
    }

    pub fn without(&self, kind: RemedyKind) -> Self {
        Self { parts: Vec::from_iter(self.parts.iter().filter(|it| it.kind != kind).cloned()) }
    }

    pub fn has(&self, kind: RemedyKind) -> bool {
        self.parts.iter().any(|part| part.kind == kind)
    }

    pub fn names(&self) -> Vec<String> {
        Vec::from_iter(self.parts.iter().map(name))
    }

    pub fn name(&self) -> String {
        self.names().join(" + ")
    }

    pub fn gpus(&self) -> usize {
        self.parts.iter().map(|part| part.gpus).max().unwrap_or(1)
    }

    pub fn needs_torchrun(&self) -> bool {
        self.parts.iter().any(|part| part.needs_torchrun)
    }

    pub fn cost(&self) -> String {
        let costs = Vec::from_iter(self.parts.iter().filter_map(cost));
        if costs.is_empty() { "next to nothing".to_owned() } else { costs.join("; ") }
    }

    pub fn notes(&self) -> Vec<&str> {
        Vec::from_iter(self.parts.iter().flat_map(|part| &part.notes).map(String::as_str))
    }

    /// One for each place, in the order of the lines.
    pub fn insertions(&self) -> Vec<Insertion> {
        let mut merged: Vec<Insertion> = Vec::new();
        for next in self.parts.iter().flat_map(|part| &part.insertions) {
            match merged.iter_mut().find(|it| (&it.file, it.line) == (&next.file, next.line)) {
                Some(earlier) => earlier.code = joined(&earlier.code, &next.code),
                None => merged.push(next.clone()),
            }
        }
        // A longer name comes later, so that cell 10 follows cell 9.
        merged.sort_by_key(|it| (it.file.len(), it.file.clone(), it.line));
        merged
    }

    /// Where it has several pieces, a comment above each says where that one goes.
    pub fn code(&self) -> String {
        let piece =
            |it: &Insertion| format!("# Above {}\n{}\n", file_and_line(&it.file, it.line), it.code);
        match &self.insertions()[..] {
            [only] => format!("{}\n", only.code),
            several => Vec::from_iter(several.iter().map(piece)).join("\n"),
        }
    }
}

/// With the imports of both at the top, each once.
fn joined(first: &str, second: &str) -> String {
    let is_an_import = |line: &&str| line.starts_with("import ") || line.starts_with("from ");
    let (all_imports, rest): (Vec<_>, Vec<_>) =
        first.lines().chain(second.lines()).partition(is_an_import);
    let mut lines = Vec::new();
    for import in all_imports {
        if !lines.contains(&import) {
            lines.push(import);
        }
    }
    [lines, rest].concat().join("\n")
}

fn name(proposal: &Proposal) -> String {
    match proposal.kind {
        RemedyKind::ExpandableSegments => "expandable segments".to_owned(),
        RemedyKind::FusedUpdate => "fused update".to_owned(),
        RemedyKind::PerParameterUpdate => "per-parameter update".to_owned(),
        RemedyKind::UpdateInBackward => "update in backward".to_owned(),
        RemedyKind::Checkpointing => "checkpointing".to_owned(),
        RemedyKind::Autocast => "bf16 autocast".to_owned(),
        RemedyKind::Compile => "torch.compile".to_owned(),
        RemedyKind::Sharding => format!("sharding over {} GPUs", proposal.gpus),
    }
}

fn cost(proposal: &Proposal) -> Option<String> {
    let text = match proposal.kind {
        RemedyKind::ExpandableSegments => return None,
        RemedyKind::FusedUpdate => "other rounding in the update's last bits",
        RemedyKind::PerParameterUpdate => "a slower update, with kernels for each parameter",
        RemedyKind::UpdateInBackward => {
            "a slower update, and no clipping or accumulation of gradients from then on"
        }
        RemedyKind::Checkpointing => {
            "up to a third more arithmetic, since backward repeats the forward pass"
        }
        RemedyKind::Autocast => "other rounding, since activations keep 8 bits of precision",
        RemedyKind::Compile => "time to compile, again for new shapes, and slightly other rounding",
        RemedyKind::Sharding => {
            return Some(format!("{} cards, and the traffic between them", proposal.gpus));
        }
    };
    Some(text.to_owned())
}
