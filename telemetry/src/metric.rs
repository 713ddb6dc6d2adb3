//! How a metric is described, and the macro that turns declarations into page layout.

/// The upper bounds of every histogram's buckets, in nanoseconds. One more bucket takes the rest.
pub const BUCKETS: [u64; 8] =
    [1_000, 10_000, 100_000, 1_000_000, 10_000_000, 100_000_000, 1_000_000_000, 10_000_000_000];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Counter,
    Gauge,
    Histogram,
}

impl Kind {
    /// The words that one series takes in a page. A histogram's are its buckets, then its sum.
    pub(crate) const fn words(self) -> usize {
        match self {
            Kind::Counter | Kind::Gauge => 1,
            Kind::Histogram => BUCKETS.len() + 2,
        }
    }

    pub const fn name(self) -> &'static str {
        match self {
            Kind::Counter => "counter",
            Kind::Gauge => "gauge",
            Kind::Histogram => "histogram",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unit {
    Count,
    Bytes,
    /// Kept in a page as nanoseconds.
    Seconds,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Metric {
    pub name: &'static str,
    pub kind: Kind,
    /// Without `mpi_job`, which all but the `limpid_node_` metrics carry.
    pub labels: &'static [&'static str],
    pub help: &'static str,
}

impl Metric {
    /// Read from the name, which by Prometheus's convention states it.
    pub fn unit(&self) -> Unit {
        match self.name.trim_suffix("_total").rsplit('_').next() {
            Some("bytes") => Unit::Bytes,
            Some("seconds") => Unit::Seconds,
            _ => Unit::Count,
        }
    }
}

/// Metrics that share their labels and lie side by side in a page.
///
/// # Safety
/// The type is `repr(C)`, and made only of `AtomicU64`s: those of `GROUPS[NUMBER]`, in order.
pub(crate) unsafe trait Group: Sync {
    const NUMBER: usize;
}

/// Declares groups of metrics kept in the page. Each becomes a struct of cells and an entry of `GROUPS`.
macro_rules! groups {
    ($($group:ident $labels:tt { $($field:ident: $kind:ident $name:literal $help:literal,)* })*) => {
        enum Number { $($group),* }

        $(
            #[repr(C)]
            pub(crate) struct $group { $(pub $field: crate::cell::$kind),* }

            // SAFETY: each cell type is `Kind::words` atomic words, and the fields are listed from the same
            // declaration as `GROUPS`.
            unsafe impl crate::metric::Group for $group {
                const NUMBER: usize = Number::$group as usize;
            }
        )*

        pub(crate) const GROUPS: &[&[Metric]] =
            &[$(&[$(Metric { name: $name, kind: Kind::$kind, labels: &$labels, help: $help }),*]),*];
    };
}
pub(crate) use groups;
