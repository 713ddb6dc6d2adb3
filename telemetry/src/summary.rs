//! A page that stands for one rank of many ended steps, so that its job's counters do not fall when theirs go.

use std::collections::BTreeMap;
use std::fs::File;
use std::os::unix::fs::FileExt;

use crate::catalogue::Rail;
use crate::layout::*;
use crate::metric::Group;
use crate::{Kind, Process, Snapshot};

pub(crate) struct Summary {
    pub process: Process,
    /// The cells of each group and labels.
    blocks: BTreeMap<(usize, Vec<String>), Vec<u64>>,
}

impl Process {
    pub fn is_summary(&self) -> bool {
        self.pid == 0
    }
}

impl Summary {
    pub fn new(like: &Process) -> Summary {
        let (job, rank, size) = (like.job.clone(), like.rank, like.size);
        Summary {
            process: Process { job, rank, size, started: now(), ..Process::default() },
            blocks: BTreeMap::new(),
        }
    }

    pub fn add(&mut self, page: &Snapshot) {
        for (group, labels, samples) in page.blocks() {
            let counted = samples.flat_map(|sample| {
                sample.words.iter().map(move |&word| if sample.metric.kind == Kind::Gauge { 0 } else { word })
            });
            add_words(self.blocks.entry((group, labels.to_vec())).or_default(), &Vec::from_iter(counted));
        }
    }

    pub fn write(&self, file: &File) -> Option<()> {
        let mut words = vec![0; BLOCKS];
        let process = encode_blob(&self.process);
        words[PROCESS][..process.len()].copy_from_slice(&process);
        for ((group, labels), cells) in &self.blocks {
            // Readers take a rail's first cell from its row.
            let row = &cells[..usize::from(*group == Rail::NUMBER)];
            words.extend(block_head(*group, labels, cells.len() + row.len()).iter().chain(cells).chain(row));
        }
        (words[MAGIC], words[VERSION], words[STATE]) = (MAGIC_VALUE, VERSION_VALUE, FINALIZED);
        words[USED] = words.len() as u64;
        crate::page::reserve(file, words.len())?;
        file.write_all_at(bytemuck::cast_slice(&words), 0).ok()
    }
}
