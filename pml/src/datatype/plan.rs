//! Copy plans: a type's bytes with their meaning forgotten, so that neighbours merge.
//!
//! A plan's size follows the constructors' arguments, never their repeat counts.

use std::sync::Arc;

/// A list absorbs the runs of a member that has at most this many.
const ABSORBED_RUNS: usize = 16;

/// Where the bytes of successive elements lie.
#[derive(Debug, Default)]
pub(super) struct Plan {
    pub size: usize,
    pub extent: isize,
    pub element: Node,
    /// Worked out at the first long copy.
    #[cfg(target_arch = "x86_64")]
    pub shuffle: std::sync::OnceLock<Option<super::shuffle::Shuffle>>,
}

impl Plan {
    pub fn new(element: Node, extent: isize) -> Arc<Self> {
        Arc::new(Self { size: element.size, extent, element, ..Self::default() })
    }

    #[inline]
    pub fn is_dense(&self) -> bool {
        self.element.is_run() && self.element.offset == 0 && self.extent == self.size as isize
    }
}

/// `size` bytes, arranged as `shape` from `offset` on.
///
/// Offsets wrap: the type's bounds have been checked, and they hold every sum that is used.
#[derive(Clone, Debug, Default)]
pub(super) struct Node {
    pub offset: isize,
    pub size: usize,
    pub shape: Shape,
}

#[derive(Clone, Debug, Default)]
pub(super) enum Shape {
    /// Adjacent bytes.
    #[default]
    Run,
    /// Runs of `length` bytes each, at these offsets.
    Blocks { length: usize, offsets: Arc<[isize]> },
    /// Runs of differing lengths.
    Runs(Arc<[Run]>),
    /// As many elements as fill the size.
    Repeat(Arc<Plan>),
    /// Nodes, each with its place in the packed stream.
    List(Arc<[(usize, Node)]>),
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Run {
    pub offset: isize,
    pub length: usize,
    /// Its place in the packed stream.
    pub start: usize,
}

impl Node {
    pub fn run(offset: isize, size: usize) -> Self {
        Self { offset, size, shape: Shape::Run }
    }

    #[inline]
    pub fn is_run(&self) -> bool {
        matches!(self.shape, Shape::Run)
    }

    pub fn shifted(self, by: isize) -> Self {
        Self { offset: self.offset.wrapping_add(by), ..self }
    }

    /// `count` copies, `stride` bytes apart. The total size must not overflow.
    pub fn repeated(self, count: usize, stride: isize) -> Self {
        let size = self.size * count;
        match &self.shape {
            _ if size == 0 => Self::default(),
            _ if count == 1 => self,
            Shape::Run if stride == self.size as isize => Self { size, ..self },
            Shape::Repeat(body)
                if body.extent.checked_mul((self.size / body.size) as isize) == Some(stride) =>
            {
                Self { size, ..self }
            }
            _ => Self {
                offset: self.offset,
                size,
                shape: Shape::Repeat(Plan::new(Self { offset: 0, ..self }, stride)),
            },
        }
    }

    /// Calls `visit` with the offset and length of each run, in packed order.
    pub fn for_each_run(&self, base: isize, visit: &mut dyn FnMut(isize, usize)) {
        let base = base.wrapping_add(self.offset);
        match &self.shape {
            Shape::Run => visit(base, self.size),
            Shape::Blocks { length, offsets } => {
                offsets.iter().for_each(|offset| visit(base.wrapping_add(*offset), *length));
            }
            Shape::Runs(runs) => runs.iter().for_each(|run| visit(base.wrapping_add(run.offset), run.length)),
            Shape::Repeat(body) => {
                for index in 0..(self.size / body.size) as isize {
                    body.element.for_each_run(base.wrapping_add(index.wrapping_mul(body.extent)), visit);
                }
            }
            Shape::List(parts) => parts.iter().for_each(|(_, part)| part.for_each_run(base, visit)),
        }
    }

    /// The number of runs, unless counting them means walking a list.
    pub fn runs(&self) -> Option<usize> {
        match &self.shape {
            Shape::Run => Some(1),
            Shape::Blocks { offsets, .. } => Some(offsets.len()),
            Shape::Runs(runs) => Some(runs.len()),
            Shape::Repeat(body) => Some(body.element.runs()? * (self.size / body.size)),
            Shape::List(_) => None,
        }
    }

    /// The simplest node that holds these runs.
    fn of_runs(runs: &[Run]) -> Self {
        let (first, last) = (runs[0], runs[runs.len() - 1]);
        let size = last.start + last.length;
        if runs.iter().any(|run| run.length != first.length) {
            return Self { offset: 0, size, shape: Shape::Runs(runs.into()) };
        }
        let mut steps = runs.windows(2).map(|pair| pair[1].offset.wrapping_sub(pair[0].offset));
        let stride = steps.next().unwrap_or(0);
        if steps.all(|step| step == stride) {
            return Self::run(first.offset, first.length).repeated(runs.len(), stride);
        }
        let offsets = runs.iter().map(|run| run.offset).collect();
        Self { offset: 0, size, shape: Shape::Blocks { length: first.length, offsets } }
    }
}

/// Joins nodes end to end in the packed stream. The total size must not overflow.
#[derive(Default)]
pub(super) struct Sequence {
    parts: Vec<(usize, Node)>,
    /// The runs that follow the last part.
    runs: Vec<Run>,
}

impl Sequence {
    pub fn push(&mut self, node: Node) {
        if node.size == 0 {
            return;
        }
        if node.runs().is_some_and(|runs| runs <= ABSORBED_RUNS) {
            node.for_each_run(0, &mut |offset, length| self.push_run(offset, length));
        } else {
            self.close_runs();
            self.push_part(node);
        }
    }

    pub fn finish(mut self) -> Node {
        self.close_runs();
        match self.parts.len() {
            0 | 1 => self.parts.pop().unwrap_or_default().1,
            _ => Node { offset: 0, size: self.closed_size(), shape: Shape::List(self.parts.into()) },
        }
    }

    #[inline]
    pub fn push_run(&mut self, offset: isize, length: usize) {
        match self.runs.last_mut() {
            Some(last) if last.offset.wrapping_add_unsigned(last.length) == offset => last.length += length,
            last => {
                let start = last.map_or(0, |last| last.start + last.length);
                self.runs.push(Run { offset, length, start });
            }
        }
    }

    fn close_runs(&mut self) {
        if !self.runs.is_empty() {
            self.push_part(Node::of_runs(&self.runs));
            self.runs.clear();
        }
    }

    fn push_part(&mut self, node: Node) {
        self.parts.push((self.closed_size(), node));
    }

    fn closed_size(&self) -> usize {
        self.parts.last().map_or(0, |(start, node)| start + node.size)
    }
}
