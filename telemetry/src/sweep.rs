//! Keeping a directory of pages small: jobs that have ended go, and a long job's early steps are summed up.

use std::collections::BTreeMap;
use std::ffi::CString;
use std::os::unix::fs::FileExt;
use std::time::SystemTime;

use rustix::fs::OFlags;

use crate::directory::{Directory, LINGER, Listed, SHORTEST_STAY, is_locked, name_of};
use crate::layout::{FOUND_DEAD, STATE};
use crate::reader::read_page;
use crate::summary::Summary;

/// Beyond this many pages, the oldest jobs that have ended go before their time.
const CROWD: usize = 8192;
/// So many of a job's pages stay as they are.
const NEWEST: usize = 2048;

impl Directory {
    /// Does nothing if that was seen to lately.
    pub fn sweep(&self) {
        if !self.claim_sweep() {
            return;
        }
        let mut jobs = self.jobs(None);
        jobs.sort_by_key(|job| job.age());
        let mut pages = 0;
        for job in jobs {
            let due = job.age() >= LINGER || pages > CROWD && job.age() >= SHORTEST_STAY;
            pages += job.pages.len();
            if due && job.pages.iter().filter(|page| self.is_wanted(&page.name)).count() == 0 {
                job.pages.iter().for_each(|page| self.remove(&page.name));
            } else if let Some(early) = job.pages.get(NEWEST..) {
                self.while_unread(|| self.sum_up(early));
            }
        }
    }

    /// Whether a page's rank lives, or is only now found dead. Nothing recorded the moment of a crash, so its
    /// minutes start here.
    fn is_wanted(&self, name: &CString) -> bool {
        let Ok((file, _)) = self.page(name, OFlags::RDWR) else { return true };
        let (mut state, offset) = ([0; 8], STATE as u64 * 8);
        is_locked(&file)
            || file.read_exact_at(&mut state, offset).is_ok()
                && state == [0; 8]
                && file.write_all_at(&FOUND_DEAD.to_ne_bytes(), offset).is_ok()
    }

    /// Puts one page for each rank in the place of those that have ended. It is as old as the newest of them, so the
    /// next sweep finds it among the early ones.
    fn sum_up(&self, pages: &[Listed]) {
        let mut ranks = BTreeMap::<_, (Summary, Vec<_>)>::new();
        // A page that has been found dead since it was listed is new again.
        let has_stayed = |name| self.age(name).is_some_and(|age| age >= SHORTEST_STAY);
        for page in pages.iter().filter(|page| !self.is_wanted(&page.name) && has_stayed(&page.name)) {
            let Ok(snapshot) = read_page(self, &page.name, &mut { u64::MAX }) else { continue };
            let first = || (Summary::new(&snapshot.process), Vec::new());
            let (summary, pages) = ranks.entry(snapshot.process.rank).or_insert_with(first);
            summary.add(&snapshot);
            pages.push(page);
        }
        for (summary, pages) in ranks.values().filter(|(_, pages)| pages.len() > 1) {
            if let Ok(file) = self.create(&summary.process)
                && summary.write(&file).is_some()
            {
                let _ = file.set_modified(SystemTime::now() - pages[0].age);
                pages.iter().for_each(|page| self.remove(&page.name));
            } else {
                self.remove(name_of(&summary.process));
            }
        }
    }
}
