//! A call as `src/calls/` describes it, and the entry points that it stands for.

use std::fs;

use syn::parse::ParseStream;

use crate::vocabulary::{Type, capitalise};

/// One file of calls.
pub struct Chapter {
    pub module: String,
    /// The first line of the file's comment.
    pub title: String,
    pub calls: Vec<Call>,
}

pub struct Call {
    pub function: String,
    /// Other names for the same signature, from `#[doc(alias = "MPI_Name")]`.
    aliases: Vec<String>,
    pub parameters: Vec<Parameter>,
    /// What a call that cannot fail returns in place of an error code.
    pub value: Option<Type>,
    /// `#[inline(always)]`: its plainest entry point gets a copy of its own.
    pub hot: bool,
    /// False inside `unsupported! { }`.
    pub built: bool,
}

#[derive(Clone)]
pub struct Parameter {
    pub name: String,
    pub kind: Type,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Form {
    Blocking,
    Immediate,
    Persistent,
}

pub struct Entry<'a> {
    pub call: &'a Call,
    /// Without the `MPI_` prefix.
    pub name: String,
    /// As C sees them.
    pub parameters: Vec<Parameter>,
    pub large: bool,
    pub form: Form,
    pub mode: &'static str,
}

impl Call {
    pub fn takes(&self, name: &str) -> bool {
        self.parameters.iter().any(|parameter| parameter.kind.name == name)
    }

    /// A `Mode` parameter makes four kinds of send, a `Form` three of a collective, and a type that
    /// is wider for large counts a `_c` twin of each. A function named `_c` is that twin alone.
    pub fn entries(&self) -> Vec<Entry<'_>> {
        let modes = [("Standard", ""), ("Buffered", "b"), ("Synchronous", "s"), ("Ready", "r")];
        let forms = [Form::Blocking, Form::Immediate, Form::Persistent];
        let widens = self.built && self.parameters.iter().any(|each| each.kind.c != each.kind.c_large);
        let mut entries = Vec::new();
        for &(mode, letter) in &modes[..if self.takes("Mode") { 4 } else { 1 }] {
            let stem = self.function.replacen("send", &format!("{letter}send"), 1);
            for &form in &forms[..if self.takes("Form") { 3 } else { 1 }] {
                let name = capitalise(&match form {
                    Form::Blocking => stem.clone(),
                    Form::Immediate => format!("i{stem}"),
                    Form::Persistent => format!("{stem}_init"),
                });
                let mut parameters = self.parameters.clone();
                parameters.retain(|parameter| !parameter.kind.c.is_empty());
                if form == Form::Persistent {
                    parameters.push(Parameter::new("info", &["Info".into()]));
                }
                if form != Form::Blocking {
                    parameters.push(Parameter::new("request", &["Out".into(), "Request".into()]));
                }
                let large_name = widens.then(|| format!("{name}_c"));
                for name in [name].into_iter().chain(large_name).chain(self.aliases.clone()) {
                    let large = name.ends_with("_c");
                    entries.push(Entry {
                        call: self,
                        name,
                        parameters: parameters.clone(),
                        large,
                        form,
                        mode,
                    });
                }
            }
        }
        entries
    }

    fn new(signature: &syn::Signature, attributes: &[syn::Attribute], built: bool) -> Call {
        let parameters = signature.inputs.iter().map(|input| match input {
            syn::FnArg::Typed(syn::PatType { pat, ty, .. }) if let syn::Pat::Ident(name) = &**pat => {
                let name = name.ident.to_string();
                Parameter::new(name.trim_prefix("r#").trim_start_matches('_'), &type_path(ty))
            }
            _ => panic!("each parameter of {} needs a plain name", signature.ident),
        });
        let value = match &signature.output {
            syn::ReturnType::Type(_, kind) if type_path(kind)[0] != "Result" => {
                Some(Type::new(&type_path(kind)))
            }
            _ => None,
        };
        let lists = |name: &'static str| {
            let named = attributes.iter().filter(move |attribute| attribute.path().is_ident(name));
            named.filter_map(|attribute| Some(attribute.meta.require_list().ok()?.tokens.to_string()))
        };
        Call {
            function: signature.ident.to_string(),
            aliases: lists("doc")
                .filter_map(|text| Some(text.split_once("MPI_")?.1.replace('"', "")))
                .collect(),
            parameters: parameters.collect(),
            value,
            hot: lists("inline").any(|text| text == "always"),
            built,
        }
    }
}

impl Parameter {
    fn new(name: &str, path: &[String]) -> Parameter {
        Parameter { name: name.into(), kind: Type::new(path) }
    }
}

pub fn read_chapters(directory: &str) -> Vec<Chapter> {
    let files = fs::read_dir(directory).expect("the calls' directory exists");
    let mut paths: Vec<_> = files.map(|file| file.expect("the directory is readable").path()).collect();
    paths.retain(|path| {
        path.extension().is_some_and(|extension| extension == "rs") && !path.ends_with("mod.rs")
    });
    paths.sort();
    let read = |path: &std::path::PathBuf| {
        let text = fs::read_to_string(path).expect("the file is readable");
        let file = syn::parse_file(&text).unwrap_or_else(|error| panic!("{}: {error}", path.display()));
        Chapter {
            module: path.file_stem().unwrap_or_default().to_string_lossy().into(),
            title: text.lines().next().unwrap_or_default().trim_matches(['/', '!', ' ', '.']).into(),
            calls: file.items.iter().flat_map(calls_of).collect(),
        }
    };
    paths.iter().map(read).collect()
}

fn calls_of(item: &syn::Item) -> Vec<Call> {
    let declarations = |input: ParseStream| {
        let mut calls = Vec::new();
        while !input.is_empty() {
            calls.push(Call::new(&input.parse::<syn::ForeignItemFn>()?.sig, &[], false));
        }
        Ok(calls)
    };
    match item {
        syn::Item::Fn(function) if matches!(function.vis, syn::Visibility::Public(_)) => {
            vec![Call::new(&function.sig, &function.attrs, true)]
        }
        syn::Item::Macro(item) if item.mac.path.is_ident("unsupported") => {
            item.mac.parse_body_with(declarations).expect("unsupported! holds declarations")
        }
        _ => Vec::new(),
    }
}

/// A type's names from the outside in, with `&` for a reference.
fn type_path(kind: &syn::Type) -> Vec<String> {
    match kind {
        syn::Type::Reference(reference) => [vec!["&".into()], type_path(&reference.elem)].concat(),
        syn::Type::Path(path) if let Some(segment) = path.path.segments.last() => {
            let mut names = vec![segment.ident.to_string()];
            if let syn::PathArguments::AngleBracketed(arguments) = &segment.arguments
                && let Some(syn::GenericArgument::Type(inner)) = arguments.args.first()
            {
                names.extend(type_path(inner));
            }
            names
        }
        _ => panic!("a call's types come from the vocabulary"),
    }
}
