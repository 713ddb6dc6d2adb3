//! The Rust that is derived: constants, and the exported entry points.
//!
//! An entry point widens its arguments to words and hands them, with a `Caller` that says how they
//! are to be read, to the one function that decodes them and runs the call.

use crate::call::{Call, Chapter, Entry, Form, Parameter};
use crate::constant::Constant;
use crate::join;
use crate::vocabulary::HANDLES;

pub fn constants(constants: &[Constant]) -> String {
    let identifier = |constant: &Constant| {
        constant.name.replace('2', if constant.name.starts_with('2') { "TWO_" } else { "2" })
    };
    let mut text = String::new();
    let (mut handles, mut errors) = (String::new(), String::new());
    for constant in constants {
        let (name, mpich) = (identifier(constant), constant.mpich as i32);
        let standard = constant.standard.unwrap_or(-1);
        if constant.is_int() || constant.is_pointer() {
            text += &format!(
                "pub const {name}: Constant = Constant::new({mpich}, {standard}, {});\n",
                constant.fortran()
            );
        } else if HANDLES.contains(&&constant.section[4..]) {
            text += &format!(
                "pub const {name}: Predefined = Predefined {{ mpich: {mpich}, standard: {standard} }};\n"
            );
            handles += &format!("{name}, ");
        }
        if constant.section == "error" {
            errors += &format!("({name}, {:?}), ", constant.meaning);
        }
    }
    text + &format!("pub const HANDLES: &[Predefined] = &[{handles}];\n")
        + &format!("pub const ERROR_CLASSES: &[(Constant, &str)] = &[{errors}];\n")
}

pub fn entries(chapters: &[Chapter]) -> String {
    let mut names = String::new();
    let mut text = String::new();
    for chapter in chapters {
        text += &format!("mod {} {{\nuse super::*;\n", chapter.module);
        for call in &chapter.calls {
            text += &decoder(&chapter.module, call);
            for entry in call.entries() {
                text += &exports(&entry, names.len());
                names += &format!("{}MPI_{}", char::from(entry.name.len() as u8 + 4), entry.name);
            }
        }
        text += "}\n";
    }
    text + &conversions() + &format!("pub const NAMES: &str = {:?};\n", names)
}

/// A handle of either ABI is a number that fits in an `int`. Where C passes one, the rest of the word is ignored.
fn conversions() -> String {
    join(crate::c::conversions(), "", |(to_number, from_number, _)| {
        join(["MPI_", "PMPI_"], "", |prefix| {
            format!(
                "#[unsafe(no_mangle)] extern \"C\" fn {prefix}{to_number}(handle: isize) -> i32 {{ handle as i32 }}\n\
                 #[unsafe(no_mangle)] extern \"C\" fn {prefix}{from_number}(number: i32) -> isize {{ number as isize }}\n"
            )
        })
    })
}

/// The decoder's parameters after the caller, as (name, type).
fn words(call: &Call) -> Vec<(String, &'static str)> {
    let of = |parameter: &Parameter| match &*parameter.kind.name {
        "Caller" => vec![],
        "Mode" => vec![("mode".into(), "Mode")],
        "Form" => {
            vec![("form".into(), "FormKind"), ("r#info".into(), "isize"), ("r#request".into(), "isize")]
        }
        _ => vec![(format!("r#{}", parameter.name), "isize")],
    };
    call.parameters.iter().flat_map(of).collect()
}

fn returned(call: &Call) -> &'static str {
    call.value.as_ref().map_or("i32", |value| rust_type(&value.c, false))
}

fn decoder(module: &str, call: &Call) -> String {
    let function = &call.function;
    let arguments = join(&call.parameters, ", ", |Parameter { name, kind }| match &*kind.name {
        "Caller" => "caller".into(),
        "Mode" => "mode".into(),
        "Form" => "Form::decode(form, info, request, caller)?".into(),
        _ if call.value.is_some() => format!("r#{name} as _"),
        _ => format!("decode(r#{name}, caller, {name:?})?"),
    });
    let run = format!("crate::calls::{module}::{function}({arguments})");
    let owns_errors = |parameter: &&Parameter| {
        parameter.kind.wrapper == "&" && (parameter.kind.name == "Comm" || parameter.kind.name == "Win")
    };
    let raise = match call.parameters.iter().find(owns_errors) {
        _ if function.starts_with("t_") => "crate::tool::code(error, caller)".into(),
        Some(Parameter { name, kind }) => {
            format!("raise::<crate::object::{}>(error, caller, r#{name})", kind.name)
        }
        None => "raise::<crate::object::Comm>(error, caller, 0)".into(),
    };
    let body = match call.value {
        Some(_) => run,
        None if !call.built => format!("let error = Error::unsupported(); {raise}"),
        None => format!(
            "match run(#[inline(always)] || unsafe {{ {run} }}) {{ Ok(()) => 0, Err(error) => {raise} }}"
        ),
    };
    let words = words(call);
    let declared = join(&words, "", |(name, kind)| format!(", {name}: {kind}"));
    let signature = format!("(caller: Caller{declared}) -> {}", returned(call));
    if !call.hot {
        return format!("#[inline(never)] unsafe fn {function}{signature} {{ {body} }}\n");
    }
    let passed = join(&words, "", |(name, _)| format!(", {name}"));
    format!(
        "#[inline(always)] unsafe fn {function}_inline{signature} {{ {body} }}\n\
         #[inline(never)] unsafe fn {function}{signature} {{ unsafe {{ {function}_inline(caller{passed}) }} }}\n"
    )
}

/// How a C declaration is passed.
fn rust_type(declaration: &str, standard: bool) -> &'static str {
    match declaration.trim_suffix(" @") {
        "int" => "i32",
        "double" => "f64",
        name if !standard && name.strip_prefix("MPI_").is_some_and(|kind| HANDLES.contains(&kind)) => "i32",
        _ => "isize",
    }
}

fn exports(entry: &Entry, offset: usize) -> String {
    let Entry { call, name, large, .. } = entry;
    let plainest =
        !large && entry.form == Form::Blocking && ["Standard", "Synchronous"].contains(&entry.mode);
    let decoder = format!("{}{}", call.function, if call.hot && plainest { "_inline" } else { "" });
    let passed = join(words(call), "", |(name, kind)| match kind {
        "Mode" => format!(", Mode::{}", entry.mode),
        "FormKind" => format!(", FormKind::{:?}", entry.form),
        _ if name == "r#request" && call.takes("Form") && entry.form == Form::Blocking => ", 0".into(),
        _ if name == "r#info" && call.takes("Form") && entry.form != Form::Persistent => ", 0".into(),
        _ => format!(", {name} as isize"),
    });
    let export = |symbol: &str, standard: bool, body: &str| {
        let declared = join(&entry.parameters, ", ", |Parameter { name, kind }| {
            format!("r#{name}: {}", rust_type(if *large { &kind.c_large } else { &kind.c }, standard))
        });
        let returned = returned(call);
        format!(
            "#[unsafe(no_mangle)] unsafe extern \"C\" fn {symbol}({declared}) -> {returned} {{ unsafe {{ {body} }} }}\n"
        )
    };
    let run =
        |binding: &str| format!("{decoder}(Caller::new({offset}, Binding::{binding}, {large}){passed})");
    let forwarded = join(&entry.parameters, ", ", |parameter| format!("r#{}", parameter.name));
    let mut text = export(&format!("MPI_{name}"), false, &run("Mpich"))
        + &export(&format!("PMPI_{name}"), false, &format!("MPI_{name}({forwarded})"))
        + &export(&format!("limpid_abi_{name}"), true, &run("Standard"));
    if crate::fortran::is_direct(entry) {
        text += &export(&format!("limpid_fortran_{name}"), false, &run("Fortran"));
    }
    text
}
