//! The service that is measured: it quotes a price for an order. It knows nothing of the contenders.

use std::collections::HashMap;

use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::routing::post;
use axum::{Json, Router};
use serde::{Deserialize, Serialize};
use tokio::sync::{mpsc, oneshot};
use tracing::{info, instrument};

/// The request's own span, and the four instrumented functions.
pub const SPANS_PER_REQUEST: u64 = 5;

const PRODUCTS: u64 = 1000;

#[derive(Serialize, Deserialize)]
struct Order {
    currency: String,
    items: Vec<Item>,
}

#[derive(Serialize, Deserialize)]
struct Item {
    sku: String,
    name: String,
    quantity: u64,
}

#[derive(Serialize)]
struct Quote {
    customer: u64,
    total_cents: u64,
    lines: Vec<Line>,
}

#[derive(Serialize)]
struct Line {
    text: String,
    cents: u64,
}

/// A question to the task that owns the prices. The answer is `None` if a product is unknown.
struct PriceQuery {
    skus: Vec<String>,
    answer: oneshot::Sender<Option<Vec<u64>>>,
}

type Catalog = mpsc::Sender<PriceQuery>;

fn sku(product: u64) -> String {
    format!("SKU-{product:05}")
}

/// Returns the JSON of a valid order with this many items.
pub fn sample_order(items: u64) -> String {
    let item = |n: u64| Item { sku: sku(n * 37 % PRODUCTS), name: format!("Product number {n}"), quantity: 1 + n % 5 };
    serde_json::to_string(&Order { currency: "EUR".into(), items: (0..items).map(item).collect() }).unwrap()
}

/// Returns the routes, and spawns the catalog's task on the current runtime.
pub fn router() -> Router {
    let (catalog, queries) = mpsc::channel(1024);
    tokio::spawn(answer_queries(queries));
    Router::new().route("/customers/{id}/quotes", post(create_quote)).with_state(catalog)
}

/// Stands in for a database: a request that asks it has to yield until this task has run.
async fn answer_queries(mut queries: mpsc::Receiver<PriceQuery>) {
    let prices: HashMap<String, u64> = (0..PRODUCTS).map(|product| (sku(product), 99 + product * 13)).collect();
    while let Some(query) = queries.recv().await {
        // This fails only if the client has gone.
        let _ = query.answer.send(query.skus.iter().map(|sku| prices.get(sku).copied()).collect());
    }
}

#[instrument(skip_all, fields(customer = customer, currency = order.currency))]
async fn create_quote(
    Path(customer): Path<u64>,
    State(catalog): State<Catalog>,
    Json(order): Json<Order>,
) -> Result<Json<Quote>, StatusCode> {
    if !validate(&order) {
        return Err(StatusCode::UNPROCESSABLE_ENTITY);
    }
    let prices = load_prices(&catalog, &order).await.ok_or(StatusCode::NOT_FOUND)?;
    let lines = price_items(&order, &prices);
    let total_cents = lines.iter().map(|line| line.cents).sum();
    info!(customer, total_cents, "quote created");
    Ok(Json(Quote { customer, total_cents, lines }))
}

#[instrument(skip_all, fields(items = order.items.len()))]
fn validate(order: &Order) -> bool {
    let is_valid = |item: &Item| (1..=100).contains(&item.quantity) && !item.name.chars().any(char::is_control);
    order.currency.len() == 3 && order.items.iter().all(is_valid)
}

#[instrument(skip_all, fields(table = "prices", keys = order.items.len()))]
async fn load_prices(catalog: &Catalog, order: &Order) -> Option<Vec<u64>> {
    let skus = order.items.iter().map(|item| item.sku.clone()).collect();
    let (answer, prices) = oneshot::channel();
    catalog.send(PriceQuery { skus, answer }).await.ok()?;
    prices.await.ok()?
}

#[instrument(skip_all, fields(currency = order.currency))]
fn price_items(order: &Order, prices: &[u64]) -> Vec<Line> {
    let line = |(item, price): (&Item, &u64)| Line {
        text: format!("{} x {} at {}.{:02} {}", item.quantity, item.name, price / 100, price % 100, order.currency),
        cents: item.quantity * price,
    };
    let mut lines: Vec<Line> = order.items.iter().zip(prices).map(line).collect();
    lines.sort_by_key(|line| line.cents);
    lines
}
