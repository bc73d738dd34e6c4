//! How each type is laid out in the operands. Every type has a fixed number of slots, so every offset is
//! a constant on both sides.

use arrayvec::ArrayVec;

use super::error::{EngineError, Result};
#[cfg(test)]
use super::schema::TypeShape;

/// A value that travels as numbers. `slots` begins at the value, and has room for it.
pub trait Wire: Sized {
    const SLOTS: usize;

    fn decode(slots: &[f64]) -> Result<Self>;

    fn encode(self, slots: &mut [f64]);

    #[cfg(test)]
    fn shape() -> TypeShape;

    #[cfg(test)]
    fn describe() -> super::schema::Type {
        super::schema::Type { slots: Self::SLOTS, shape: Self::shape() }
    }
}

impl Wire for () {
    const SLOTS: usize = 0;

    fn decode(_: &[f64]) -> Result<Self> {
        Ok(())
    }

    fn encode(self, _: &mut [f64]) {}

    #[cfg(test)]
    fn shape() -> TypeShape {
        TypeShape::Nothing
    }
}

macro_rules! scalar {
    ($type:ty as $shape:ident, $decode:expr) => {
        impl Wire for $type {
            const SLOTS: usize = 1;

            #[inline]
            fn decode(slots: &[f64]) -> Result<Self> {
                Ok($decode(slots[0]))
            }

            #[inline]
            fn encode(self, slots: &mut [f64]) {
                slots[0] = self.into();
            }

            #[cfg(test)]
            fn shape() -> TypeShape {
                TypeShape::$shape
            }
        }
    };
}

scalar!(f64 as Number, |number| number);
scalar!(u32 as Index, |number| number as u32);
scalar!(bool as Bool, |number| number != 0.0);

/// A flag, then the value. No number, not even `NaN`, stands for `None`.
impl<T: Wire> Wire for Option<T> {
    const SLOTS: usize = 1 + T::SLOTS;

    #[inline]
    fn decode(slots: &[f64]) -> Result<Self> {
        if slots[0] == 0.0 { Ok(None) } else { T::decode(&slots[1..]).map(Some) }
    }

    #[inline]
    fn encode(self, slots: &mut [f64]) {
        slots[0] = self.is_some().into();
        if let Some(value) = self {
            value.encode(&mut slots[1..]);
        }
    }

    #[cfg(test)]
    fn shape() -> TypeShape {
        TypeShape::Optional(T::describe().into())
    }
}

/// For a large part of an answer that is seldom there, and would otherwise be copied with every answer.
impl<T: Wire> Wire for Box<T> {
    const SLOTS: usize = T::SLOTS;

    fn decode(slots: &[f64]) -> Result<Self> {
        T::decode(slots).map(Self::new)
    }

    fn encode(self, slots: &mut [f64]) {
        (*self).encode(slots);
    }

    #[cfg(test)]
    fn shape() -> TypeShape {
        T::shape()
    }
}

/// The length, then the items.
impl<T: Wire, const MAX: usize> Wire for ArrayVec<T, MAX> {
    const SLOTS: usize = 1 + MAX * T::SLOTS;

    #[inline]
    fn decode(slots: &[f64]) -> Result<Self> {
        let mut items = Self::new();
        if slots[0] > MAX as f64 {
            return Err(EngineError::new("A list is too long"));
        }
        for index in 0..slots[0] as usize {
            items.push(T::decode(&slots[1 + index * T::SLOTS..])?);
        }
        Ok(items)
    }

    #[inline]
    fn encode(self, slots: &mut [f64]) {
        slots[0] = self.len() as f64;
        for (index, item) in self.into_iter().enumerate() {
            item.encode(&mut slots[1 + index * T::SLOTS..]);
        }
    }

    #[cfg(test)]
    fn shape() -> TypeShape {
        TypeShape::List { item: T::describe().into(), max: MAX }
    }
}

/// Lets an enum without fields travel as its variant's index. It must derive strum's `VariantArray` and
/// `VariantNames`. In JS it is a union of strings, under the name after `as`.
macro_rules! wire_enum {
    ($type:ty as $name:ident) => {
        const _: () = {
            use $crate::engine::protocol::{error, wire};

            impl wire::Wire for $type {
                const SLOTS: usize = 1;

                #[inline]
                fn decode(slots: &[f64]) -> error::Result<Self> {
                    let variant = <Self as strum::VariantArray>::VARIANTS.get(slots[0] as usize);
                    (variant.copied().filter(|&variant| f64::from(variant as u8) == slots[0]))
                        .ok_or_else(|| {
                            error::EngineError::unknown_code(stringify!($name), slots[0])
                        })
                }

                #[inline]
                fn encode(self, slots: &mut [f64]) {
                    slots[0] = f64::from(self as u8);
                }

                #[cfg(test)]
                fn shape() -> $crate::engine::protocol::schema::TypeShape {
                    let variants = <Self as strum::VariantNames>::VARIANTS;
                    $crate::engine::protocol::schema::TypeShape::Code {
                        name: stringify!($name),
                        variants,
                    }
                }
            }
        };
    };
}

/// Lets a struct travel as its fields, in order. In JS it is a plain object.
///
/// `record! { struct Name { ... } }` also defines the struct. `record! { Type as Name { ... } }` is for a
/// struct that is defined elsewhere.
macro_rules! record {
    (
        $(#[doc = $doc:literal])*
        struct $name:ident { $($(#[doc = $field_doc:literal])* $field:ident: $field_type:ty,)* }
    ) => {
        $(#[doc = $doc])*
        pub struct $name {
            $($(#[doc = $field_doc])* pub $field: $field_type,)*
        }

        record! {
            $(#[doc = $doc])*
            $name as $name { $($(#[doc = $field_doc])* $field: $field_type,)* }
        }
    };
    (
        $(#[doc = $doc:literal])*
        $type:ty as $name:ident { $($(#[doc = $field_doc:literal])* $field:ident: $field_type:ty,)* }
    ) => {
        const _: () = {
            use $crate::engine::protocol::wire::Wire;

            #[allow(unused_assignments)]
            impl Wire for $type {
                const SLOTS: usize = 0 $(+ <$field_type as Wire>::SLOTS)*;

                #[inline]
                fn decode(mut slots: &[f64]) -> $crate::engine::protocol::error::Result<Self> {
                    $(
                        let $field = <$field_type as Wire>::decode(slots)?;
                        slots = &slots[<$field_type as Wire>::SLOTS..];
                    )*
                    Ok(Self { $($field),* })
                }

                #[cfg_attr(native, inline(always))]
                fn encode(self, mut slots: &mut [f64]) {
                    $(
                        self.$field.encode(slots);
                        slots = &mut slots[<$field_type as Wire>::SLOTS..];
                    )*
                }

                #[cfg(test)]
                fn shape() -> $crate::engine::protocol::schema::TypeShape {
                    use $crate::engine::protocol::schema::{Field, TypeShape};
                    let fields = vec![$(Field {
                        name: stringify!($field),
                        docs: &[$($field_doc),*],
                        ty: <$field_type as Wire>::describe(),
                    }),*];
                    TypeShape::Record { name: stringify!($name), docs: &[$($doc),*], fields }
                }
            }
        };
    };
}

pub(crate) use {record, wire_enum};
