use odm_core::prelude::*;

#[derive(Debug, Model)]
#[odm(collection = "products", index(details.book.isbn, unique))]
struct Product {
    id: Id<Product>,
    price: i64,
    #[odm(flatten)]
    details: Details,
}

#[derive(Debug, Embedded)]
#[odm(tag = "kind", rename_all = "snake_case")]
enum Details {
    Book(Book),
    Shirt { size: i32 },
}

#[derive(Debug, Embedded)]
struct Book {
    isbn: String,
}

pub fn schema() -> Schema {
    schema![Product]
}

pub async fn run(db: Odm) -> odm_core::Result<()> {
    let kinds = [Details::Book(Book { isbn: "9780000000002".to_owned() }), Details::Shirt { size: 40 }];
    db.insert_many(kinds.map(|details| Product::builder().price(900).details(details).build())).await?;

    let cheap = db.find::<Product>().filter(|p| p.price().lt(1_000));
    println!("{:?}", cheap.clone().filter(|p| p.details().shirt().size().gte(38)).await?);
    let books: Vec<Book> = cheap.narrow(|p| p.details().book()).await?;
    println!("{books:?}");
    Ok(())
}
