//! Which failure is which HTTP status.

use axum::{
    Json,
    http::StatusCode,
    response::{IntoResponse, Response},
};
use odm_core::Error;
use serde::Serialize;

#[derive(Debug, Serialize)]
pub struct ApiError {
    #[serde(skip)]
    status: StatusCode,
    error: String,
    /// The fields at fault.
    fields: Vec<String>,
}

impl ApiError {
    pub fn new(status: StatusCode, error: impl ToString) -> Self {
        Self { status, error: error.to_string(), fields: Vec::new() }
    }
}

impl From<Error> for ApiError {
    fn from(error: Error) -> Self {
        let (status, fields) = match &error {
            Error::PageToken => (StatusCode::BAD_REQUEST, Vec::new()),
            Error::NotFound { .. } => (StatusCode::NOT_FOUND, Vec::new()),
            Error::Duplicate { fields, .. } => (StatusCode::CONFLICT, fields.clone()),
            Error::Invalid { violations, .. } => {
                (StatusCode::UNPROCESSABLE_ENTITY, violations.iter().map(|broken| broken.path.clone()).collect())
            }
            Error::MissingReference { path, .. } | Error::Computed { path, .. } => {
                (StatusCode::UNPROCESSABLE_ENTITY, vec![path.clone()])
            }
            // The rest can name servers, so only the log gets the cause.
            _ => {
                eprintln!("error: {error}");
                return Self::new(StatusCode::INTERNAL_SERVER_ERROR, "internal error");
            }
        };
        Self { status, error: error.to_string(), fields }
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        (self.status, Json(self)).into_response()
    }
}
