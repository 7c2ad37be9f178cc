//! The models, which each Rust side declares with its own derives. `mongoose/side.js` has the same four.

use mongodb::bson::{self, Document};
use serde::de::DeserializeOwned;

#[inline(never)]
pub fn take<T: DeserializeOwned>(fields: &mut Document, key: &str) -> T {
    bson::from_bson(fields.remove(key).unwrap_or_default()).expect("a generated document fits its model")
}

/// Takes the attributes of each collection's model, of an embedded part, and of the binary field.
macro_rules! models {
    (
        Small $(#[$small:meta])*, Linked $(#[$linked:meta])*, Large $(#[$large:meta])*, Nested $(#[$nested:meta])*,
        parts $(#[$part:meta])*, image $(#[$image:meta])*,
    ) => {
        use mongodb::bson::oid::ObjectId;
        use serde::{Deserialize, Serialize};

        seq_macro::seq!(N in 1..=6 {
            #[derive(Serialize, Deserialize)]
            $(#[$small])*
            pub struct Small {
                #[serde(rename = "_id")]
                pub id: ObjectId,
                pub text0: String,
                #(pub text~N: String,)*
                #(pub number~N: i32,)*
            }

            #[derive(Serialize, Deserialize)]
            $(#[$linked])*
            pub struct Linked {
                #[serde(rename = "_id")]
                pub id: ObjectId,
                pub owner: ObjectId,
                pub text0: String,
                #(pub text~N: String,)*
                #(pub number~N: i32,)*
            }
        });

        seq_macro::seq!(N in 1..=125 {
            #[derive(Serialize)]
            $(#[$large])*
            pub struct Large {
                #[serde(rename = "_id")]
                pub id: ObjectId,
                #(pub text~N: String,)*
                #(pub number~N: i32,)*
                #[serde(with = "serde_bytes")]
                $(#[$image])*
                pub image: Vec<u8>,
            }

            // No timed call reads one, and a derived reader of 250 fields is very slow to optimise.
            impl<'de> Deserialize<'de> for Large {
                fn deserialize<D: serde::Deserializer<'de>>(from: D) -> std::result::Result<Self, D::Error> {
                    use crate::models::take;
                    let fields = &mut mongodb::bson::Document::deserialize(from)?;
                    Ok(Self {
                        id: take(fields, "_id"),
                        #(text~N: take(fields, concat!("text", N)),)*
                        #(number~N: take(fields, concat!("number", N)),)*
                        image: take::<serde_bytes::ByteBuf>(fields, "image").into_vec(),
                    })
                }
            }
        });

        seq_macro::seq!(N in 1..=15 {
            #[derive(Serialize, Deserialize)]
            $(#[$part])*
            pub struct Texts {
                pub key: String,
                #(pub text~N: String,)*
            }

            #[derive(Serialize, Deserialize)]
            $(#[$part])*
            pub struct Numbers {
                #(pub number~N: i32,)*
            }
        });

        seq_macro::seq!(N in 1..=5 {
            #[derive(Serialize, Deserialize)]
            $(#[$nested])*
            pub struct Nested {
                #[serde(rename = "_id")]
                pub id: ObjectId,
                #(pub texts~N: Texts,)*
                pub list: Vec<Texts>,
                #(pub numbers~N: Numbers,)*
                pub numbers6: Numbers,
                pub numbers7: Numbers,
            }
        });
    };
}
pub(crate) use models;
