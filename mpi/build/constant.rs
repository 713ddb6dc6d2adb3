//! The rows of `interface/constants.txt`.

pub struct Constant {
    /// Without the `MPI_` prefix.
    pub name: &'static str,
    pub section: &'static str,
    pub mpich: i64,
    pub standard: Option<i64>,
    pub meaning: String,
}

impl Constant {
    pub fn is_int(&self) -> bool {
        matches!(self.section, "int" | "length" | "keyval" | "error")
    }

    pub fn is_pointer(&self) -> bool {
        self.section.ends_with('*')
    }

    pub fn fortran(&self) -> i32 {
        self.mpich as i32 + i32::from(self.section == "keyval") - i32::from(self.section == "length")
    }
}

pub fn read(table: &'static str) -> Vec<Constant> {
    let number = |text: &str| match text.strip_prefix("0x") {
        Some(digits) => i64::from_str_radix(digits, 16).ok(),
        None => text.parse().ok(),
    };
    let mut section = "";
    let mut constants = Vec::new();
    for line in table.lines().filter(|line| !line.is_empty() && !line.starts_with('#')) {
        if let Some(heading) = line.strip_circumfix('[', ']') {
            section = heading;
            continue;
        }
        let words: Vec<_> = line.split_whitespace().collect();
        constants.push(Constant {
            name: words[0],
            section,
            mpich: number(words[1]).unwrap_or_else(|| panic!("no value in {line:?}")),
            standard: number(words[2]),
            meaning: words[3..].join(" "),
        });
    }
    constants
}
