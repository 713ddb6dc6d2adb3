//! Leaving off a method for as long as it does not pay. Where the ranks run changes, so it is tried again now and then.

use std::ops::RangeInclusive;

/// A method that fails too often in a row is suspended for a *stint*, which each lost trial doubles.
pub struct Probation {
    /// Failures in a row that may be chance, such as a page fault or an interrupt.
    tolerated: u32,
    stints: RangeInclusive<usize>,
    failures: u32,
    stint: usize,
    left: usize,
}

impl Probation {
    pub fn new(tolerated: u32, stints: RangeInclusive<usize>) -> Self {
        Self { tolerated, failures: 0, stint: *stints.start(), stints, left: 0 }
    }

    /// Says whether the method is suspended, and if so counts that much work toward its stint.
    #[inline]
    pub fn sits_out(&mut self, work: usize) -> bool {
        let rest = self.left.saturating_sub(work);
        std::mem::replace(&mut self.left, rest) > 0
    }

    /// Takes the outcome of one use, and says whether that begins a stint.
    pub fn judge(&mut self, has_paid: bool) -> bool {
        if has_paid {
            (self.failures, self.stint) = (0, (self.stint / 2).max(*self.stints.start()));
        } else if self.failures < self.tolerated {
            self.failures += 1;
        } else {
            // A trial takes two uses, since the first finds the caches as the other method left them.
            self.failures = self.tolerated.saturating_sub(1);
            self.left = self.stint;
            self.stint = (2 * self.stint).min(*self.stints.end());
        }
        self.left > 0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_method_is_seldom_used_while_it_fails_and_always_once_it_pays() {
        let mut probation = Probation::new(7, 8..=256);
        let mut uses = |pays| {
            let is_used = |_: &u32| (!probation.sits_out(1)).then(|| probation.judge(pays)).is_some();
            (0..2000).filter(is_used).count()
        };
        assert_eq!(uses(true), 2000);
        assert!((8..40).contains(&uses(false)));
        assert!(uses(true) >= 2000 - 256);
    }
}
