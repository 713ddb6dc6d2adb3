//! The value of `-n`.

use limpid::pml::Rank;

pub fn parse(text: &str) -> Result<u32, String> {
    text.parse().ok().filter(|count| (1..=Rank::LIMIT).contains(count)).ok_or_else(|| match text {
        "p" => "write -n here; -np is for mpiexec".into(),
        _ => format!("write a number of ranks from 1 to {}", Rank::LIMIT),
    })
}
