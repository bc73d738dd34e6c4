//! Declares a Rust type's constructor and methods as operations, and so as a class in JavaScript.

use super::error::{EngineError, Result};
use super::handles::{Handle, Object};
use super::operands::Operands;
#[cfg(test)]
use super::schema::{ClassSchema, Type, TypeShape};
use super::wire::Wire;

/// Returns by how many bytes the object has grown.
pub type Operation = fn(&mut Operands, &[&[u16]]) -> Result<i64>;

/// As WebAssembly the engine is two modules, so that a bundle with no limiter, bulkhead or cache can leave
/// out the larger one. The addon holds every class.
#[derive(Clone, Copy)]
pub enum WasmModule {
    Basic,
    Extended,
}

pub struct ClassEntry {
    pub operations: &'static [Operation],
    #[cfg(test)]
    pub schema: fn() -> ClassSchema,
    #[cfg(test)]
    pub module: WasmModule,
}

/// Implemented by `class!`.
pub trait Class: Object {
    const ENTRY: ClassEntry;
    #[cfg(test)]
    const NAME: &str;
}

impl<T: Class> Wire for Handle<T> {
    const SLOTS: usize = 1;

    fn decode(slots: &[f64]) -> Result<Self> {
        u32::decode(slots).map(Self::from_number)
    }

    fn encode(self, slots: &mut [f64]) {
        self.number().encode(slots);
    }

    #[cfg(test)]
    fn shape() -> TypeShape {
        TypeShape::Handle(T::NAME)
    }
}

/// The arguments of a call that have yet to be read.
pub struct UnreadArguments<'a> {
    pub slots: &'a [f64],
    pub texts: &'a [&'a [u16]],
}

/// A parameter's type: any `Wire`, `Numbers`, a `Shared` object, a `Text`, or a `Key`, which must come after every other text.
pub trait Argument<'a>: Sized {
    fn take(args: &mut UnreadArguments<'a>) -> Result<Self>;

    #[cfg(test)]
    fn describe() -> Type;
}

impl<T: Wire> Argument<'_> for T {
    #[inline]
    fn take(args: &mut UnreadArguments) -> Result<Self> {
        let value = T::decode(args.slots);
        args.slots = &args.slots[T::SLOTS..];
        value
    }

    #[cfg(test)]
    fn describe() -> Type {
        <T as Wire>::describe()
    }
}

impl<'a> Argument<'a> for Option<&'a [u16]> {
    #[inline]
    fn take(args: &mut UnreadArguments<'a>) -> Result<Self> {
        Ok(args.texts.split_off_first().copied())
    }

    #[cfg(test)]
    fn describe() -> Type {
        Type { slots: 0, shape: TypeShape::Text { is_optional: true } }
    }
}

/// A list of at most `MAX` numbers, which is read in place.
pub struct Numbers<'a, const MAX: usize>(pub &'a [f64]);

impl<'a, const MAX: usize> Argument<'a> for Numbers<'a, MAX> {
    #[inline]
    fn take(args: &mut UnreadArguments<'a>) -> Result<Self> {
        let (list, rest) = args.slots.split_at(1 + MAX);
        args.slots = rest;
        let numbers = list[1..].get(..list[0] as u32 as usize);
        numbers.map(Self).ok_or_else(|| EngineError::new("A list is too long"))
    }

    #[cfg(test)]
    fn describe() -> Type {
        <arrayvec::ArrayVec<f64, MAX> as Wire>::describe()
    }
}

/// Another object that a method works on. It is a clone, so its class must keep its state behind an `Rc`.
pub struct Shared<T>(pub T);

impl<T: Class + Clone> Argument<'_> for Shared<T> {
    fn take(args: &mut UnreadArguments) -> Result<Self> {
        <Handle<T> as Argument>::take(args)?.with(|object| Ok(Self(object.clone())))
    }

    #[cfg(test)]
    fn describe() -> Type {
        <Handle<T> as Wire>::describe()
    }
}

/// A JS string, in UTF-16.
pub struct Text<'a>(pub &'a [u16]);

impl Text<'_> {
    /// Only for a text without lone surrogates, such as a name that JS has escaped.
    pub fn to_utf8(&self) -> String {
        String::from_utf16_lossy(self.0)
    }
}

impl<'a> Argument<'a> for Text<'a> {
    #[inline]
    fn take(args: &mut UnreadArguments<'a>) -> Result<Self> {
        let text = args.texts.split_off_first();
        text.map(|text| Self(text)).ok_or_else(|| EngineError::new("A text is missing"))
    }

    #[cfg(test)]
    fn describe() -> Type {
        Type { slots: 0, shape: TypeShape::Text { is_optional: false } }
    }
}

/// Lists the functions of a type that JS may call. Each returns its answer, or a `Result` of it.
///
/// A class without `new` is made by the addon, and its JS constructor takes the handle.
macro_rules! class {
    (
        $(#[doc = $doc:literal])*
        $class:ident {
            $(new($($new_parameter:ident: $new_type:ty),* $(,)?);)?
            $(
                $(#[doc = $method_doc:literal])*
                fn $method:ident($($parameter:ident: $type:ty),* $(,)?) $(-> $answer:ty)?;
            )*
        }
    ) => {
        const _: () = {
            #[allow(unused_imports)]
            use $crate::engine::protocol::{
                class::{Argument, Class, ClassEntry, UnreadArguments},
                error::IntoResult,
                handles::Handle,
                operands::{ANSWER, ARGUMENTS, HANDLE},
                wire::Wire,
            };

            #[allow(unused_variables, unused_parens)]
            impl Class for $class {
                const ENTRY: ClassEntry = ClassEntry {
                    operations: &[
                        $(|operands, texts| {
                            let args = &mut UnreadArguments { slots: &operands[ARGUMENTS..], texts };
                            let made = $class::new($(<$new_type as Argument>::take(args)?),*);
                            let object = IntoResult::<$class>::into_result(made)?;
                            Handle::insert(object)?.encode(&mut operands[HANDLE..]);
                            Ok(0)
                        },)?
                        $(|operands, texts| {
                            let (question, answer) = operands.split_at_mut(ANSWER);
                            let args = &mut UnreadArguments { slots: &question[ARGUMENTS..], texts };
                            $(let $parameter = <$type as Argument>::take(args)?;)*
                            Handle::<$class>::decode(&question[HANDLE..])?.measure(|object| {
                                IntoResult::<($($answer)?)>::into_result(object.$method($($parameter),*))?
                                    .encode(answer);
                                Ok(())
                            })
                        },)*
                    ],
                    #[cfg(test)]
                    schema: || {
                        #[allow(unused_imports)]
                        use $crate::engine::protocol::schema::{ClassSchema, Field, Signature};
                        let operations = vec![
                            $(Signature {
                                name: "new",
                                docs: &[],
                                parameters: vec![$(Field {
                                    name: stringify!($new_parameter),
                                    docs: &[],
                                    ty: <$new_type as Argument>::describe(),
                                }),*],
                                answer: <() as Wire>::describe(),
                            },)?
                            $(Signature {
                                name: stringify!($method),
                                docs: &[$($method_doc),*],
                                parameters: vec![$(Field {
                                    name: stringify!($parameter),
                                    docs: &[],
                                    ty: <$type as Argument>::describe(),
                                }),*],
                                answer: <($($answer)?) as Wire>::describe(),
                            },)*
                        ];
                        ClassSchema { name: stringify!($class), docs: &[$($doc),*], operations }
                    },
                    #[cfg(test)]
                    module: $crate::engine::protocol::class::WasmModule::Basic,
                };

                #[cfg(test)]
                const NAME: &str = stringify!($class);
            }
        };
    };
}

pub(crate) use class;
