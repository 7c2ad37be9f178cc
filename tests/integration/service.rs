//! The order service example, over HTTP on a loopback port.

use std::net::SocketAddr;

use futures_util::future::join_all;
use odm_core::prelude::*;
use order_service::models::*;
use serde_json::{Value, json};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
};

use crate::support::stored;

#[derive(Clone, Copy)]
struct Client {
    address: SocketAddr,
    shop: &'static str,
}

async fn start(db: &Odm) -> [Client; 2] {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    tokio::spawn(order_service::serve(listener, db.clone()));
    ["north", "south"].map(|shop| Client { address, shop })
}

impl Client {
    async fn send(self, method: &str, path: &str, body: Value) -> (u16, Value) {
        let body = if body.is_null() { String::new() } else { body.to_string() };
        let request = format!(
            "{method} {path} HTTP/1.1\r\nhost: {}\r\nx-shop: {}\r\nconnection: close\r\n\
             content-type: application/json\r\ncontent-length: {}\r\n\r\n{body}",
            self.address,
            self.shop,
            body.len()
        );
        let (mut stream, mut response) = (TcpStream::connect(self.address).await.unwrap(), String::new());
        stream.write_all(request.as_bytes()).await.unwrap();
        stream.read_to_string(&mut response).await.unwrap();
        let (head, body) = response.split_once("\r\n\r\n").unwrap();
        // axum's own refusals are plain text.
        (head.split(' ').nth(1).unwrap().parse().unwrap(), serde_json::from_str(body).unwrap_or_else(|_| body.into()))
    }

    async fn get(self, path: &str) -> (u16, Value) {
        self.send("GET", path, Value::Null).await
    }

    async fn create(self, path: &str, body: Value) -> String {
        let (status, body) = self.send("POST", path, body).await;
        assert_eq!(status, 201, "{body}");
        body["id"].as_str().unwrap().to_owned()
    }

    async fn customer(self, name: &str) -> String {
        self.create("/customers", json!({ "name": name, "email": format!("{name}@example.com"), "phone": "1" })).await
    }

    async fn product(self, stock: i32) -> String {
        self.create("/products", json!({ "name": "Lamp", "price": 100, "stock": stock })).await
    }

    async fn order(self, customer: &str, lines: &[(&str, i32)]) -> (u16, Value) {
        let lines: Vec<_> = lines.iter().map(|(id, quantity)| json!({ "product": id, "quantity": quantity })).collect();
        self.send("POST", "/orders", json!({ "customer": customer, "lines": lines })).await
    }
}

async fn stocks(db: &Odm) -> Vec<i32> {
    stored::<Product>(db).await.iter().map(|product| product.get_i32("stock").unwrap()).collect()
}

#[odm_core::test(schema = schema())]
async fn orders_take_all_their_stock_or_none(db: Odm) {
    let [north, _] = start(&db).await;
    let (ada, plenty, scarce) = (north.customer("ada").await, north.product(100).await, north.product(5).await);
    let lines = [(&*plenty, 1), (&*scarce, 2)];
    let mut statuses: Vec<_> =
        join_all((0..6).map(|_| north.order(&ada, &lines))).await.into_iter().map(|(status, _)| status).collect();
    statuses.sort();
    assert_eq!(statuses, [201, 201, 409, 409, 409, 409]);

    let (status, body) = north.order(&ada, &[(&plenty, -1)]).await;
    assert_eq!((status, &body["fields"]), (422, &json!(["lines.0.quantity"])));
    assert_eq!(north.order(&ada, &[]).await.0, 422);
    assert_eq!(stocks(&db).await, [98, 1]);
    let totals: Vec<_> = stored::<Order>(&db).await.iter().map(|order| order.get_i64("total").unwrap()).collect();
    assert_eq!(totals, [300, 300]);
    assert_eq!(north.get(&format!("/customers/{ada}")).await.1["order_count"], 2);
}

#[odm_core::test(schema = schema())]
async fn the_listing_filters_sorts_and_pages_both_ways(db: Odm) {
    let [north, _] = start(&db).await;
    let (ada, bob, lamp) = (north.customer("ada").await, north.customer("bob").await, north.product(100).await);
    north.order(&bob, &[(&lamp, 9)]).await;
    for quantity in [3, 1, 3, 5, 2, 3] {
        assert_eq!(north.order(&ada, &[(&lamp, quantity)]).await.0, 201);
    }
    let shipped = north.order(&ada, &[(&lamp, 4)]).await.1["id"].as_str().unwrap().to_owned();
    assert_eq!(north.send("PATCH", &format!("/orders/{shipped}"), json!({ "status": "shipped" })).await.0, 200);

    let listing = format!("/orders?customer={ada}&status=placed&min_total=200&sort=-total&size=2");
    let mut pages = vec![north.get(&listing).await.1];
    while let Some(token) = pages.last().unwrap()["next"].as_str() {
        pages.push(north.get(&format!("{listing}&page={token}")).await.1);
    }
    let rows: Vec<_> = pages.iter().flat_map(|page| page["items"].as_array().unwrap()).collect();
    assert_eq!(rows.iter().map(|row| row["total"].as_i64().unwrap()).collect::<Vec<_>>(), [500, 300, 300, 300, 200]);
    assert_eq!(rows.iter().map(|row| row["id"].as_str()).collect::<std::collections::HashSet<_>>().len(), 5);
    let back = pages[2]["previous"].as_str().unwrap();
    assert_eq!(north.get(&format!("{listing}&page={back}")).await.1["items"], pages[1]["items"]);
    assert_eq!(north.get("/orders").await.1["items"][0]["id"], shipped);

    for query in ["sort=shop", "sort=$where", "page=damaged", "customer=1", &format!("sort=id&page={back}")] {
        assert_eq!(north.get(&format!("/orders?{query}")).await.0, 400, "{query}");
    }
}

#[odm_core::test(schema = schema())]
async fn a_patch_keeps_absent_null_and_value_apart(db: Odm) {
    let [north, _] = start(&db).await;
    let path = format!("/customers/{}", north.customer("ada").await);
    let (status, body) = north.send("PATCH", &path, json!({ "name": "$email" })).await;
    assert_eq!((status, &body["name"], &body["phone"]), (200, &json!("$email"), &json!("1")));
    assert_eq!(north.send("PATCH", &path, json!({})).await, (200, body));
    assert_eq!(north.send("PATCH", &path, json!({ "phone": null })).await.0, 200);

    let before = stored::<Customer>(&db).await;
    assert!(before[0].get_str("name").unwrap() == "$email" && before[0].get_str("phone").is_err());
    for refused in [json!({ "name": null }), json!({ "shop": "south" }), json!({ "order_count": 9 })] {
        assert_eq!(north.send("PATCH", &path, refused).await.0, 422);
    }
    let (status, body) = north.send("PATCH", &path, json!({ "name": "", "email": "ada" })).await;
    assert_eq!((status, &body["fields"]), (422, &json!(["name", "email"])));
    assert_eq!(stored::<Customer>(&db).await, before);
}

#[odm_core::test(schema = schema())]
async fn an_email_is_unique_within_a_shop(db: Odm) {
    let [north, south] = start(&db).await;
    let (_, _, bob) = (north.customer("ada").await, south.customer("ada").await, north.customer("bob").await);
    let taken = json!({ "name": "Eve", "email": "ada@example.com" });
    for (method, path) in [("POST", "/customers"), ("PATCH", &format!("/customers/{bob}"))] {
        let (status, body) = north.send(method, path, taken.clone()).await;
        assert!(status == 409 && body["fields"].as_array().unwrap().contains(&json!("email")), "{body}");
    }
    assert_eq!(stored::<Customer>(&db).await.len(), 3);
}

#[odm_core::test(schema = schema())]
async fn shops_cannot_reach_each_other(db: Odm) {
    let [north, south] = start(&db).await;
    let (ada, lamp) = (north.customer("ada").await, north.product(5).await);
    let (bob, desk) = (south.customer("bob").await, south.product(5).await);
    assert_eq!(north.order(&ada, &[(&lamp, 1)]).await.0, 201);

    let path = format!("/customers/{ada}");
    assert_eq!(south.get(&path).await.0, 404);
    assert_eq!(south.send("PATCH", &path, json!({ "name": "Eve" })).await.0, 404);
    assert_eq!(south.get("/orders").await.1["items"], json!([]));
    assert_eq!(south.order(&bob, &[(&lamp, 1)]).await.0, 422);
    assert_eq!(south.order(&ada, &[(&desk, 1)]).await.0, 422);
    assert_eq!(Client { shop: "", ..north }.get("/orders").await.0, 400);
    assert_eq!((stocks(&db).await, stored::<Order>(&db).await.len()), (vec![4, 5], 1));
    assert_eq!(stored::<Customer>(&db).await[0].get_str("name").unwrap(), "ada");
}
