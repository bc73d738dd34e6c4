//! Generates `js/engine/generated.ts` from the table. `npm run engine` rewrites that file, and
//! `cargo test` fails when it is stale.

use std::collections::BTreeMap;

use heck::{ToLowerCamelCase, ToShoutySnakeCase};

use super::protocol::class::{ClassEntry, WasmModule};
use super::protocol::operands::{ANSWER, ARGUMENTS, HANDLE, OPCODE, OPERANDS};
use super::protocol::schema::{ClassSchema, Docs, Field, Signature, Type, TypeShape};
use super::table::{CLASSES, OPERATION_BITS};
use crate::core::limiter::{DEFAULT_SEGMENTS, MAX_LIMITS, MAX_SEGMENTS};

const PATH: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/js/engine/generated.ts");

/// The constants of the cores that JS needs too.
const CONSTANTS: &[(&str, f64)] = &[
    ("MAX_LIMITS", MAX_LIMITS as f64),
    ("MAX_WINDOW_CALLS", crate::core::breaker::MAX_WINDOW_CALLS as f64),
    ("MAX_CACHE_USES", crate::core::cache::MAX_CACHE_USES as f64),
    ("MAX_QUORUM", crate::core::breaker::MAX_QUORUM as f64),
    ("MAX_KEY_UNITS", crate::state::table::MAX_KEY_UNITS as f64),
    ("DEFAULT_SEGMENTS", DEFAULT_SEGMENTS as f64),
    ("MAX_SEGMENTS", MAX_SEGMENTS as f64),
];

/// A slot's index: a constant, after a variable if the code is in a function that takes `at`.
#[derive(Clone, Copy)]
struct Slot(&'static str, usize);

impl Slot {
    fn plus(self, slots: usize) -> Self {
        Self(self.0, self.1 + slots)
    }
}

impl std::fmt::Display for Slot {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match *self {
            Self("", offset) => write!(f, "{offset}"),
            Self(base, 0) => write!(f, "{base}"),
            Self(base, offset) => write!(f, "{base} + {offset}"),
        }
    }
}

/// The types and helper functions that the classes need, by name.
#[derive(Default)]
struct Declarations(BTreeMap<String, String>);

fn comment(docs: Docs, indent: &str) -> String {
    match docs {
        [] => String::new(),
        [line] => format!("{indent}/**{line} */\n"),
        _ => {
            let lines: String = docs.iter().map(|line| format!("{indent} *{line}\n")).collect();
            format!("{indent}/**\n{lines}{indent} */\n")
        }
    }
}

/// Each field with the slot where it begins.
fn laid_out(fields: &[Field], start: Slot) -> impl Iterator<Item = (String, &Type, Slot)> {
    fields.iter().scan(start, |next, field| {
        let slot = std::mem::replace(next, next.plus(field.ty.slots));
        Some((field.name.to_lower_camel_case(), &field.ty, slot))
    })
}

impl Declarations {
    fn type_name(&mut self, ty: &Type) -> String {
        match &ty.shape {
            TypeShape::Nothing => "void".into(),
            TypeShape::Number | TypeShape::Index => "number".into(),
            TypeShape::Bool => "boolean".into(),
            TypeShape::Text { is_optional: false } => "string".into(),
            TypeShape::Text { is_optional: true } => "string | undefined".into(),
            TypeShape::Handle(class) => (*class).into(),
            TypeShape::Optional(value) => format!("{} | undefined", self.type_name(value)),
            TypeShape::List { item, .. } => format!("readonly {}[]", self.type_name(item)),
            TypeShape::Code { name, variants } => {
                let (list, names) = (name.to_shouty_snake_case() + "_NAMES", variants.join("', '"));
                let code = format!(
                    "export const {list} = ['{names}'] as const;\n\
                     export type {name} = (typeof {list})[number];\n"
                );
                self.0.insert((*name).into(), code);
                (*name).into()
            }
            TypeShape::Record { name, docs, fields } => {
                let mut code = format!("{}export interface {name} {{\n", comment(docs, ""));
                for Field { name, docs, ty } in fields {
                    let mark = if matches!(ty.shape, TypeShape::Optional(_)) { "?" } else { "" };
                    let (name, ty) = (name.to_lower_camel_case(), self.type_name(ty));
                    code += &format!("{}  readonly {name}{mark}: {ty};\n", comment(docs, "  "));
                }
                self.0.insert((*name).into(), code + "}\n");
                (*name).into()
            }
        }
    }

    /// An expression for the value at `slot`.
    fn read(&mut self, ty: &Type, slot: Slot) -> String {
        match &ty.shape {
            TypeShape::Number => format!("operands[{slot}]!"),
            TypeShape::Index => format!("operands[{slot}]! | 0"),
            TypeShape::Bool => format!("operands[{slot}] === 1"),
            TypeShape::Code { name, .. } => {
                format!("{}_NAMES[operands[{slot}]! | 0]!", name.to_shouty_snake_case())
            }
            TypeShape::Optional(value) => {
                format!("operands[{slot}] === 0 ? undefined : {}", self.read(value, slot.plus(1)))
            }
            TypeShape::Record { name, fields, .. } => {
                let mut code = format!("function read{name}(at: number): {name} {{\n  return {{\n");
                for (field, ty, slot) in laid_out(fields, Slot("at", 0)) {
                    code += &format!("    {field}: {},\n", self.read(ty, slot));
                }
                self.0.insert(format!("read{name}"), code + "  };\n}\n");
                format!("read{name}({slot})")
            }
            TypeShape::List { item, .. } => {
                let (name, read) = (self.type_name(item), self.read(item, Slot("at", 0)));
                let (function, step) = (format!("readListOf{name}"), item.slots);
                let code = format!(
                    "function {function}(start: number): {name}[] {{\n  const items = [];\n  \
                     for (let at = start + 1; items.length < operands[start]!; at += {step}) items.push({read});\n  \
                     return items;\n}}\n"
                );
                self.0.insert(function.clone(), code);
                format!("{function}({slot})")
            }
            TypeShape::Nothing | TypeShape::Text { .. } | TypeShape::Handle(_) => {
                panic!("an answer cannot hold a text or a handle")
            }
        }
    }

    /// The statements that put `value` at `slot`.
    fn write(&mut self, ty: &Type, value: &str, slot: Slot) -> Vec<String> {
        match &ty.shape {
            TypeShape::Nothing | TypeShape::Text { .. } => vec![],
            TypeShape::Number | TypeShape::Index => vec![format!("operands[{slot}] = {value};")],
            TypeShape::Bool => vec![format!("operands[{slot}] = {value} ? 1 : 0;")],
            TypeShape::Handle(_) => vec![format!("operands[{slot}] = {value}.handle;")],
            TypeShape::Code { name, variants } => {
                // V8 folds a switch on a constant string away, but not a search of the names.
                let mut code =
                    format!("function codeOf{name}(name: {name}): number {{\n  switch (name) {{\n");
                for (index, variant) in variants.iter().enumerate() {
                    code += &format!("    case '{variant}': return {index};\n");
                }
                self.0.insert(format!("codeOf{name}"), code + "  }\n}\n");
                vec![format!("operands[{slot}] = codeOf{name}({value});")]
            }
            TypeShape::Optional(inner) => vec![
                format!("operands[{slot}] = {value} === undefined ? 0 : 1;"),
                format!(
                    "if ({value} !== undefined) {{ {} }}",
                    self.write(inner, value, slot.plus(1)).join(" ")
                ),
            ],
            TypeShape::Record { name, fields, .. } => {
                let mut code =
                    format!("function write{name}(at: number, value: {name}): void {{\n");
                for (field, ty, slot) in laid_out(fields, Slot("at", 0)) {
                    for line in self.write(ty, &format!("value.{field}"), slot) {
                        code += &format!("  {line}\n");
                    }
                }
                self.0.insert(format!("write{name}"), code + "}\n");
                vec![format!("write{name}({slot}, {value});")]
            }
            TypeShape::List { item, max } => {
                assert!(slot.0.is_empty(), "a list must be a parameter of its own");
                let write = self.write(item, &format!("{value}[i]!"), Slot("at", 0)).join(" ");
                let (first, step) = (slot.plus(1), item.slots);
                vec![
                    format!("operands[{slot}] = {value}.length;"),
                    format!(
                        "for (let i = 0, at = {first}; i < {value}.length && i < {max}; i++, at += {step}) {{ {write} }}"
                    ),
                ]
            }
        }
    }

    /// `suffix` ends the names of the functions that reach the class's module.
    fn operation(&mut self, signature: &Signature, opcode: usize, suffix: &str) -> String {
        let Signature { name, docs, parameters, answer } = signature;
        let argument_slots: usize = parameters.iter().map(|it| it.ty.slots).sum();
        assert!(
            ARGUMENTS + argument_slots <= ANSWER && ANSWER + answer.slots <= OPERANDS,
            "{name} has too many slots"
        );
        let (mut declared, mut texts, mut key) = (Vec::new(), Vec::new(), None);
        let mut lines = vec![format!("operands[{OPCODE}] = {opcode};")];
        if *name != "new" {
            lines.push(format!("operands[{HANDLE}] = this.handle;"));
        }
        for (parameter, ty, slot) in laid_out(parameters, Slot("", ARGUMENTS)) {
            declared.push(format!("{parameter}: {}", self.type_name(ty)));
            lines.extend(self.write(ty, &parameter, slot));
            if let TypeShape::Text { is_optional } = ty.shape {
                assert!(key.is_none(), "the key of {name} must be its last text");
                if is_optional { key = Some(parameter) } else { texts.push(parameter) }
            }
        }
        let run = |texts: &[String]| format!("run{suffix}({});", texts.join(", "));
        lines.push(match key {
            Some(key) => format!(
                "if ({key} === undefined) {} else {}",
                run(&texts),
                run(&[texts.clone(), vec![key.clone()]].concat())
            ),
            None => run(&texts),
        });
        let declared = declared.join(", ");
        let head = if *name == "new" {
            lines.push(format!("this.handle = operands[{HANDLE}]! | 0;"));
            lines.push(format!("this.#owner = own{suffix}(this.handle);"));
            format!("constructor({declared})")
        } else {
            if answer.slots > 0 {
                lines.push(format!("return {};", self.read(answer, Slot("", ANSWER))));
            }
            format!("{}({declared}): {}", name.to_lower_camel_case(), self.type_name(answer))
        };
        format!("\n{}  {head} {{\n    {}\n  }}\n", comment(docs, "  "), lines.join("\n    "))
    }

    fn class(&mut self, entry: &ClassEntry, index: usize) -> String {
        let ClassSchema { name, docs, operations } = (entry.schema)();
        let suffix = match entry.module {
            WasmModule::Basic => "",
            WasmModule::Extended => "Extended",
        };
        assert!(operations.len() <= 1 << OPERATION_BITS, "{name} has too many operations");
        let mut code = comment(docs, "") + &format!("export class {name} {{\n");
        code += "  declare readonly handle: number;\n  readonly #owner: object;\n";
        if operations.iter().all(|operation| operation.name != "new") {
            code += "\n  constructor(handle: number) {\n    this.handle = handle;\n    this.#owner = own(handle);\n  }\n";
        }
        for (offset, operation) in operations.iter().enumerate() {
            code += &self.operation(operation, (index << OPERATION_BITS) + offset, suffix);
        }
        code + "}\n"
    }
}

fn generate() -> String {
    let mut declarations = Declarations::default();
    let classes = CLASSES.iter().enumerate();
    let classes: Vec<_> = classes.map(|(index, it)| declarations.class(it, index)).collect();
    let mut head = "// Generated from src/engine by `npm run engine`. Do not edit.\n\
                    import { operands, own, run } from './load.js';\n\
                    import { ownExtended, runExtended } from './load-extended.js';\n\n"
        .to_owned();
    head.extend(CONSTANTS.iter().map(|(name, value)| format!("export const {name} = {value};\n")));
    let parts: Vec<_> =
        [head].into_iter().chain(declarations.0.into_values()).chain(classes).collect();
    parts.join("\n")
}

#[test]
#[ignore = "run by `npm run engine`"]
fn rewrite() {
    std::fs::write(PATH, generate()).unwrap();
}

#[test]
fn the_generated_file_is_current() {
    assert!(std::fs::read_to_string(PATH).unwrap() == generate(), "run `npm run engine`");
}
