//! The C that is derived: `mpi.h`, and the standard ABI's library.

use crate::call::{Entry, Parameter};
use crate::constant::Constant;
use crate::join;
use crate::vocabulary::HANDLES;

pub fn header(constants: &[Constant], entries: &[Entry]) -> String {
    let functions =
        join(entries, "\n", |entry| format!("{};\n{};", prototype("MPI_", entry), prototype("PMPI_", entry)));
    let conversions = join(conversions(), "", |(to_number, from_number, kind)| {
        join(["MPI_", "PMPI_"], "", |prefix| {
            format!(
                "int {prefix}{to_number}(MPI_{kind} handle);\nMPI_{kind} {prefix}{from_number}(int number);\n"
            )
        })
    });
    include_str!("../interface/mpi.h.in")
        .replace("@MPICH@", &values(constants, false))
        .replace("@STANDARD@", &values(constants, true))
        .replace("@CONVERSIONS@", &conversions)
        .replace("@MPICH_CONVERSIONS@", &conversion_macros(false))
        .replace("@STANDARD_CONVERSIONS@", &conversion_macros(true))
        .replace("@FUNCTIONS@", &functions)
}

/// The functions from a handle to an `int` and back, and the handle's kind.
pub fn conversions() -> impl Iterator<Item = (String, String, &'static str)> {
    HANDLES.into_iter().chain(["File"]).flat_map(|kind| {
        let name = kind.replace("Datatype", "Type");
        [("c2f", "f2c"), ("toint", "fromint")]
            .map(|(to, from)| (format!("{name}_{to}"), format!("{name}_{from}"), kind))
    })
}

/// What other libraries of the ABI have no function for: a program built here must also run on them.
fn conversion_macros(standard: bool) -> String {
    let for_fortran =
        conversions().filter(|(to, _, kind)| to.ends_with("c2f") && (standard || *kind != "File"));
    join(for_fortran, "", |(to, from, kind)| {
        join(["MPI_", "PMPI_"], "", |prefix| {
            let (number, handle) = match standard {
                true => (
                    prefix.to_owned() + &to.replace("c2f", "toint"),
                    prefix.to_owned() + &from.replace("f2c", "fromint"),
                ),
                false => ("(MPI_Fint)".into(), format!("(MPI_{kind})")),
            };
            format!(
                "#define {prefix}{to}(handle) ({number}(handle))\n#define {prefix}{from}(number) ({handle}(number))\n"
            )
        })
    })
}

fn values(constants: &[Constant], standard: bool) -> String {
    let types = HANDLES.map(|kind| match standard {
        true => format!("typedef struct MPI_ABI_{kind} *MPI_{kind};"),
        false => format!("typedef int MPI_{kind};"),
    });
    let definitions = constants.iter().filter_map(|constant| {
        let Constant { name, section, .. } = constant;
        let value = if standard { constant.standard? } else { constant.mpich };
        Some(match value {
            ..0 if constant.is_int() => format!("#define MPI_{name} ({value})"),
            _ if constant.is_int() => format!("#define MPI_{name} {value}"),
            ..16 => format!("#define MPI_{name} (({section}){value})"),
            _ => format!("#define MPI_{name} (({section}){value:#x})"),
        })
    });
    join(types.into_iter().chain(definitions), "\n", |line| line)
}

pub fn prototype(prefix: &str, entry: &Entry) -> String {
    let mut parameters = join(&entry.parameters, ", ", |Parameter { name, kind }| {
        if entry.large { &kind.c_large } else { &kind.c }.replace('@', name)
    });
    if parameters.is_empty() {
        parameters += "void";
    } else if entry.name == "Pcontrol" {
        parameters += ", ...";
    }
    format!("{} {prefix}{}({parameters})", returned(entry), entry.name)
}

pub fn returned<'a>(entry: &'a Entry) -> &'a str {
    entry.call.value.as_ref().map_or("int", |value| value.c.trim_suffix(" @"))
}

/// Both ABIs use the same symbols, so the standard one needs a library of its own. It only jumps
/// into `libmpi.so.12`, where the state is.
pub fn standard_abi(entries: &[Entry]) -> String {
    let functions = join(entries, "", |entry| {
        let name = &entry.name;
        let arguments = join(&entry.parameters, ", ", |parameter| parameter.name.clone());
        format!(
            "{};\n{} {{ return limpid_abi_{name}({arguments}); }}\n{} __attribute__((alias(\"PMPI_{name}\")));\n",
            prototype("limpid_abi_", entry),
            prototype("PMPI_", entry),
            prototype("MPI_", entry),
        )
    });
    let conversions = join(conversions().filter(|(to, ..)| to.ends_with("toint")), "", |(to, from, kind)| {
        join(["MPI_", "PMPI_"], "", |prefix| {
            format!(
                "int {prefix}{to}(MPI_{kind} handle) {{ return (MPI_Aint)handle; }}\n\
                 MPI_{kind} {prefix}{from}(int number) {{ return (MPI_{kind})(MPI_Aint)number; }}\n"
            )
        })
    });
    format!("#define MPI_ABI\n#include \"mpi.h\"\n{functions}{conversions}")
}
